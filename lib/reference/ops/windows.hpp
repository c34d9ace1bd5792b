#pragma once

#include "reference/ops/families.hpp"

// What the references of ops with sliding windows share.
namespace distop::reference {

// The element that stands at position i of a padded dimension of length n; -1 for a constant.
inline Index padded(Index i, Index n, const std::string& mode) {
  while (i < 0 || i >= n) {
    if (mode == "zeros" || n == 0) return -1;
    if (mode == "replicate" || n == 1) return i < 0 ? 0 : n - 1;
    if (mode == "circular") return (i % n + n) % n;
    i = i < 0 ? -i : 2 * (n - 1) - i;
  }
  return i;
}

// A window along one dimension.
struct Slide {
  Index size;
  Index stride;
  Index dilation;
  Index left = 0;
  Index right = 0;

  Slide(const Params& params, int d, Index kernel_size)
      : size(kernel_size),
        stride(params.has("stride") ? params["stride"].integer(d) : size),
        dilation(params["dilation"].integer(d)) {
    const Param& padding = params["padding"];
    if (padding.word == "same") {
      left = dilation * (size - 1) / 2;
      right = dilation * (size - 1) - left;
    } else if (padding.word.empty()) {
      left = padding.integer(d);
      right = padding.integer_after(d);
    }
  }

  Index position(Index output, Index tap) const { return output * stride + tap * dilation - left; }
  // Those of an output that lie within a dimension of length n.
  Range taps_inside(Index output, Index n) const {
    const Index start = position(output, 0);
    return clip({ceil_div(-start, dilation), ceil_div(n - start, dilation)}, {0, size});
  }
  // The outputs for which a tap does.
  Range outputs_inside(Index tap, Index n, Index outputs) const {
    const Index start = position(0, tap);
    return clip({ceil_div(-start, stride), ceil_div(n - start, stride)}, {0, outputs});
  }
  // One counts while the window's end fits, or in ceil mode if the one before it left something
  // over and this one starts before the far padding.
  Index outputs(Index n, bool ceil_mode = false) const {
    const Index count = std::max<Index>(ceil_div(n + right - position(0, size - 1), stride), 0);
    const bool left_over = position(count - 1, size - 1) < n + right - 1;
    return count + (ceil_mode && left_over && position(count, 0) < n ? 1 : 0);
  }
};

// The `passes` of an op whose gradient may be added up one term at a time.
constexpr std::array<double, 3> scattered_back = {0, HUGE_VAL, 0};

// An op on each channel alone. `axis(d)` gives the triples of a spatial dimension.
template <typename MakeAxis>
Multilinear per_channel(const Dims& y, MakeAxis axis) {
  Term term{.axes = {along(y[0], {0, 0, none}), along(y[1], {1, 1, none})}};
  for (int d = 2; d < y.size(); ++d) term.axes.push_back(axis(d));
  return {.y = {{y}}, .terms = {term}, .passes = scattered_back};
}

}  // namespace distop::reference
