/* The interface of a distop plugin: a shared library that adds ops, loaded with --plugin.
 *
 * distop infers an op's layouts from its loops, runs its functions on each rank's blocks, and runs
 * the same functions on the whole tensors as the reference. */
#ifndef DISTOP_PLUGIN_H
#define DISTOP_PLUGIN_H

#include <stdint.h> /* NOLINT(modernize-deprecated-headers): this is a C header */

#ifdef __cplusplus
extern "C" {
#endif

#define DISTOP_PLUGIN_VERSION 1

/* One rank's block of a tensor, on the host: dense, row-major, and float64 whatever the case's
 * dtype is. An extent may be 0. It is a copy, which the function may change. */
struct distop_block {
  double* data;
  int32_t ndim;
  const int64_t* shape;
  const int64_t* origin; /* the first element's index in the whole tensor */
};

/* Results start out as zeros. A function returns NULL, or a message that outlives the call. */
struct distop_op {
  const char* name;
  const char* summary;
  const char* inputs;  /* their names: "x1,x2,x3" */
  const char* outputs; /* "y1,y2" */
  /* One letter for each dimension of each operand, as in einsum: "mk,kn,np->mn,kp". Any loop may be
   * cut. An output that lacks a loop is summed over the ranks that share it. */
  const char* loops;
  /* The loops that must not be cut, such as the axis of a softmax; may be NULL. */
  const char* whole;
  /* For each output, the loops that take no part in it: "p,m". It is not summed over those. May be
   * NULL. */
  const char* unrelated;
  const char* (*forward)(const struct distop_block* inputs, const struct distop_block* outputs);
  const char* (*backward)(const struct distop_block* inputs,
                          const struct distop_block* output_gradients,
                          const struct distop_block* input_gradients);
};

struct distop_plugin {
  int32_t version; /* DISTOP_PLUGIN_VERSION */
  int32_t op_count;
  const struct distop_op* ops;
};

/* The one function that a plugin exports. */
__attribute__((visibility("default"))) const struct distop_plugin* distop_plugin_entry(void);

#ifdef __cplusplus
}
#endif

#endif
