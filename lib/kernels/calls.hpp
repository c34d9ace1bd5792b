#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "core/reduce.hpp"
#include "kernels/formula.hpp"
#include "kernels/view.hpp"

// What a backend is asked to do. The functions in kernels/compute.hpp bring any request into
// these forms, so that no backend has to deal with empty blocks or awkward strides itself.
namespace distop {

// views[0] = formula(views[1], views[2], ..., constants). All views have one shape; a stride of 0
// repeats an argument, and in views[0] it marks a dimension that is reduced.
struct MapCall {
  Formula formula = Formula::identity;
  Reduce reduce = Reduce::sum;
  int count = 0;  // of arguments that are views
  std::array<View, max_arguments + 1> views;
  std::array<double, max_arguments> constants{};  // by argument
  double factor = 1;                              // of a sum, once it is complete
  // The formula is evaluated in float32, and again in float64 wherever that is not finite. Sums
  // are float64 either way.
  bool in_float32 = false;

  const Dims& shape() const { return views[0].shape; }
  bool reads(const View& view) const {
    return std::any_of(&views[1], &views[1] + count,
                       [&](const View& argument) { return argument.data == view.data; });
  }
  bool reduces(int d) const { return views[0].strides[d] == 0 && shape()[d] > 1; }
  Dims result_shape() const {
    Dims kept = shape();
    for (int d = 0; d < kept.size(); ++d) kept[d] = reduces(d) ? 1 : kept[d];
    return kept;
  }
  bool reduces() const { return result_shape() != shape(); }
};

// A sparse matrix for one dimension: output o sums weight[t] * input[source[t]] over the taps t in
// [first[o], first[o + 1]). With no rows at all it leaves the dimension as it is.
struct Stencil {
  std::vector<Index> first;
  std::vector<Index> source;
  std::vector<double> weight;

  bool is_identity() const { return first.empty(); }
  Index rows() const { return std::ssize(first) - 1; }
  void add_row() {
    if (first.empty()) first.push_back(0);
    first.push_back(first.back());
  }
  void add_tap(Index from, double factor) {
    source.push_back(from);
    weight.push_back(factor);
    ++first.back();
  }
};

// Along one dimension, output o reads inputs o * stride - before + k * dilation for k < kernel.
struct Window {
  Index kernel = 1;
  Index stride = 1;
  Index dilation = 1;
  Index before = 0;

  constexpr Index reach() const { return dilation * (kernel - 1) + 1; }
  constexpr Range inputs_of(Range outputs) const {
    return {outputs.start * stride - before, (outputs.stop - 1) * stride - before + reach()};
  }
  // The outputs whose windows meet `inputs`; they may begin below 0.
  constexpr Range outputs_of(Range inputs) const {
    return {ceil_div(inputs.start + before - reach() + 1, stride),
            floor_div(inputs.stop - 1 + before, stride) + 1};
  }
};

// Views are [batch, channels, depth, height, width], and windows count within them. `choice` is
// int32: the place in the window of each maximum, or -1. Backward, x and y are the gradients.
struct PoolCall {
  View x;
  View y;
  View choice;
  std::array<Window, 3> windows;
};

// Looks up rows of a block of a table. Backward, the table and y are the gradients. All views are
// dense. An id that the block lacks meets zeros, so no id can lead outside it.
struct LookupCall {
  View table;          // [rows, width]
  View indices;        // [rows], float64: the id of each row, ascending
  View ids;            // [tokens]
  View y;              // [tokens, width]
  double frozen = -1;  // the id of a row that gets no gradient

  // -1 for none.
  DISTOP_SHARED Index row_of(Index token) const {
    const double id = ids.load(token);
    const double* held = indices.as<double>();
    Range open{0, indices.shape[0]};
    while (open.length() > 1) {
      const Index middle = open.start + open.length() / 2;
      open = id < held[middle] ? Range{open.start, middle} : Range{middle, open.stop};
    }
    return held[open.start] == id ? open.start : -1;
  }
  DISTOP_SHARED Index row_with_gradient(Index token) const {
    return ids.load(token) == frozen ? -1 : row_of(token);
  }
};

// Running sums, formed in float64. The views have the shape of the lines, and show the first
// element of each.
struct ScanCall {
  View from;
  View to;
  View start;  // what each line's sums begin with
  Index length = 0;
  Index from_step = 0;  // along a line; they may be negative
  Index to_step = 0;
};

enum class Pass { forward, backward_data, backward_weights };

// A pass writes y, x or w, and reads the other two. Windows count within the views, every window
// meets x, and the last one reaches the end of x or beyond.
struct ConvCall {
  Pass pass = Pass::forward;
  View x;  // [batch, groups * in, space...]
  View w;  // [groups * out, in, kernel...]
  View y;  // [batch, groups * out, space...]
  Index groups = 1;
  std::vector<Window> windows = {};

  View& result() {
    if (pass == Pass::forward) return y;
    return pass == Pass::backward_data ? x : w;
  }
  // What a library's plan for the call depends on.
  std::vector<Index> key(bool with_strides) const;
  Index padding_after(int d) const {
    return windows[d].inputs_of({0, y.shape[d + 2]}).stop - x.shape[d + 2];
  }
};

// Row-major, unless transposed.
struct Matrix {
  std::byte* data = nullptr;
  Index leading = 1;
  Index batch_stride = 0;
  bool transposed = false;
};

// c[m, n] = factor a[m, k] b[k, n] for each of `batch`. c is never transposed.
struct GemmCall {
  DType dtype = DType::float32;
  Index batch = 1;
  Index m = 1;
  Index n = 1;
  Index k = 1;
  Matrix a;
  Matrix b;
  Matrix c;
  double factor = 1;
  bool adds = false;  // to what c holds
};

// Turns a tile of attention's scores into weights, in place. Views have a dense row for each query,
// and are all float32 or all float64. A score that is not seen gets the weight 0.
//
// Forward, `top` rises to the largest score so far, and a weight is exp(score - top). `total` and y
// decay to the new top, and the weights are added to `total`. Backward, a weight is also divided by
// `total`, and `dscores` turns from the weights' gradient into that of the scores.
struct WeightsCall {
  View scores;
  const Range* seen = nullptr;  // by row, in the backend's memory: the keys that it sees
  Index first_key = 0;          // that of the first column
  View top = {};
  View total = {};
  View y = {};
  View dscores = {};
  View dots = {};  // by row: the sum of its weights times their gradients

  DISTOP_SHARED Range columns_seen_by(Index row) const {
    return clip({seen[row].start - first_key, seen[row].stop - first_key}, {0, scores.shape[1]});
  }
  // With no finite score so far, these two keep -inf - -inf from making a NaN.
  template <typename T>
  DISTOP_SHARED static T shift_of(T top) {
    return top == -formula::infinity ? 0 : top;
  }
  template <typename T>
  DISTOP_SHARED static T decay_of(T old_top, T top) {
    return old_top == top ? 1 : std::exp(old_top - top);
  }
};

}  // namespace distop
