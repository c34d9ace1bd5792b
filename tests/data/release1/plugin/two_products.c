/* A sample plugin: y1 = x1 x2 and y2 = x2 x3, and two variants that are wrong on purpose.
 *
 *   cc -shared -fPIC two_products.c -o two_products.so
 *   distop --plugin ./two_products.so --scenario two_products.json */
#include <distop/plugin.h>
#include <stddef.h>

typedef const struct distop_block* blocks;

static double* at(blocks matrix, int transposed, int64_t row, int64_t column) {
  return transposed ? &matrix->data[column * matrix->shape[1] + row]
                    : &matrix->data[row * matrix->shape[1] + column];
}

/* c += a b, where a and b may be transposed. */
static void add_product(blocks a, int turn_a, blocks b, int turn_b, blocks c) {
  for (int64_t i = 0; i < c->shape[0]; ++i) {
    for (int64_t j = 0; j < c->shape[1]; ++j) {
      for (int64_t k = 0; k < a->shape[turn_a ? 0 : 1]; ++k) {
        *at(c, 0, i, j) += *at(a, turn_a, i, k) * *at(b, turn_b, k, j);
      }
    }
  }
}

static const char* forward(blocks x, blocks y) {
  add_product(&x[0], 0, &x[1], 0, &y[0]);
  add_product(&x[1], 0, &x[2], 0, &y[1]);
  return NULL;
}

/* It forgets that x2 takes part in y1. The reference forgets it too, so only the adjoint test can
 * tell. */
static const char* forgetful_backward(blocks x, blocks dy, blocks dx) {
  add_product(&dy[0], 0, &x[1], 1, &dx[0]);
  add_product(&dy[1], 0, &x[2], 1, &dx[1]);
  add_product(&x[1], 1, &dy[1], 0, &dx[2]);
  return NULL;
}

static const char* backward(blocks x, blocks dy, blocks dx) {
  add_product(&x[0], 1, &dy[0], 0, &dx[1]);
  return forgetful_backward(x, dy, dx);
}

/* y1 is divided by the inner length. A rank sees only its own part of that length, so the loop k
 * must not be cut, and this op fails to say so. */
static void average(blocks matrix, int64_t count) {
  for (int64_t i = 0; count > 0 && i < matrix->shape[0] * matrix->shape[1]; ++i) {
    matrix->data[i] /= (double)count;
  }
}

static const char* averaging_forward(blocks x, blocks y) {
  forward(x, y);
  average(&y[0], x[0].shape[1]);
  return NULL;
}

static const char* averaging_backward(blocks x, blocks dy, blocks dx) {
  average(&dy[0], x[0].shape[1]);
  return backward(x, dy, dx);
}

#define OPERANDS "x1,x2,x3", "y1,y2", "mk,kn,np->mn,kp"

static const struct distop_op ops[] = {
    {"two_products", "y1 = x1 x2, y2 = x2 x3", OPERANDS, NULL, "p,m", forward, backward},
    {"wrong_backward", "two_products with a term of dx2 missing", OPERANDS, NULL, "p,m", forward,
     forgetful_backward},
    {"wrong_cut", "averages over k, yet lets k be cut", OPERANDS, NULL, "p,m", averaging_forward,
     averaging_backward},
    {"right_cut", "averages over k, and keeps k whole", OPERANDS, "k", "p,m", averaging_forward,
     averaging_backward},
};

const struct distop_plugin* distop_plugin_entry(void) {
  static const struct distop_plugin plugin = {DISTOP_PLUGIN_VERSION, sizeof ops / sizeof *ops, ops};
  return &plugin;
}
