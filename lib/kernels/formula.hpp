#pragma once

#include <cmath>

namespace distop {

// Names a piece of element-wise arithmetic. formula_table.hpp has its arguments and definition.
struct Formula {
  enum Kind {
    identity,
    add,
    sub,
    mul,
    div,
    divisor_grad,
    where,
    unless,
    mul3,
    mul5,
    times_difference,
    affine,
    activation,
    activation_grad,
    gelu,
    gelu_grad,
    gelu_grad_from_y,
    gelu_tanh,
    gelu_tanh_grad,
    equal,
    index_of_match,
    size,
    root,
    norm_grad,
    size_grad,
    size_equals,
    largest_size_grad,
    extreme_grad,
    normalizer,
    softmax,
    softmax_grad,
    squared_deviation,
    normalize,
    normalized_dot,
    normalize_grad,
    inverse_root,
    rms_grad,
    l1,
    l1_grad,
    mse,
    mse_grad,
    poisson,
    poisson_grad,
    bce,
    bce_grad,
    bce_logits,
    bce_logits_grad,
    kl_div,
    kl_div_grad,
    counted,
    target_weight,
    cross_entropy,
    cross_entropy_grad,
    plain_cross_entropy_grad,
    frequency,
    cosine,
    sine,
    rotate,
  };

  // NOLINTNEXTLINE(google-explicit-constructor): most kinds are whole formulas
  constexpr Formula(Kind which, int activation_row = 0) : kind(which), row(activation_row) {}

  // For an op whose numbers may be too small or too many for float32, whatever the dtype.
  constexpr Formula in_float64(bool needed = true) const {
    Formula wide = *this;
    wide.needs_float64 = needed;
    return wide;
  }

  Kind kind;
  int row;  // of an activation, in its table
  bool needs_float64 = false;
};

constexpr int max_arguments = 8;

namespace formula {

constexpr double infinity = HUGE_VAL;

// 0 for a row that the activations' table lacks.
int arity_of(Formula which);
bool has_float32_form(Formula which);
bool takes_two_floats(Formula which);

}  // namespace formula
}  // namespace distop
