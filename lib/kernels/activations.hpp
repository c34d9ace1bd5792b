#pragma once

#include <cmath>

#include "core/dims.hpp"

// The table of the element-wise ops of one input. It lies here, and not in lib/ops, because both
// backends compile its formulas.
namespace distop {

DISTOP_SHARED inline double normal_cdf(double x) {
  constexpr double sqrt_half = 0.70710678118654752440;
  return 0.5 * std::erfc(-x * sqrt_half);
}

DISTOP_SHARED inline double x_times_density(double x) {
  constexpr double inverse_sqrt_two_pi = 0.39894228040143267794;
  return x * inverse_sqrt_two_pi * std::exp(-0.5 * x * x);
}

// Calls `row(name, summary, y of x, dx of x and dy)` for each op.
template <typename Row>
[[gnu::always_inline]] DISTOP_SHARED inline void for_each_activation(Row row) {
  // clang-format off
  row("relu", "y = max(x, 0)",
      [](double x) { return x <= 0 ? 0 : x; },
      [](double x, double dy) { return x <= 0 ? 0 : dy; });
  row("gelu", "the exact (erf) form",
      [](double x) { return x * normal_cdf(x); },
      [](double x, double dy) { return dy * (normal_cdf(x) + x_times_density(x)); });
  row("tanh", "the hyperbolic tangent",
      [](double x) { return std::tanh(x); },
      [](double x, double dy) { return dy * (1 - std::tanh(x) * std::tanh(x)); });
  // clang-format on
}

}  // namespace distop
