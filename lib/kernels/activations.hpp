#pragma once

#include <cmath>

#include "core/dims.hpp"

// The table of the element-wise ops of one input. It lies here, and not in lib/ops, because both
// backends compile its formulas.
namespace distop {

struct Activation {
  const char* name;
  const char* summary;
  bool needs_positive = false;
  bool is_of_release_1 = false;
};

template <typename T>
DISTOP_SHARED T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

// Calls `row(activation, y of x, dx of x and dy)` for each op. T is float or double.
template <typename T, typename Row>
[[gnu::always_inline]] DISTOP_SHARED inline void for_each_activation(Row row) {
  // clang-format off
  row(Activation{.name = "relu", .summary = "y = max(x, 0)", .is_of_release_1 = true},
      [](T x) { return x <= 0 ? 0 : x; },
      [](T x, T dy) { return x <= 0 ? 0 : dy; });
  row(Activation{.name = "tanh", .summary = "the hyperbolic tangent", .is_of_release_1 = true},
      [](T x) { return std::tanh(x); },
      [](T x, T dy) { return dy * (1 - std::tanh(x) * std::tanh(x)); });
  row(Activation{.name = "sigmoid", .summary = "y = 1 / (1 + exp(-x))"},
      [](T x) { return sigmoid(x); },
      [](T x, T dy) { return dy * sigmoid(x) * (1 - sigmoid(x)); });
  row(Activation{.name = "silu", .summary = "y = x sigmoid(x)"},
      [](T x) { return x * sigmoid(x); },
      [](T x, T dy) { return dy * sigmoid(x) * (1 + x * (1 - sigmoid(x))); });
  row(Activation{.name = "exp", .summary = "the exponential"},
      [](T x) { return std::exp(x); },
      [](T x, T dy) { return dy * std::exp(x); });
  row(Activation{.name = "log", .summary = "the natural logarithm", .needs_positive = true},
      [](T x) { return std::log(x); },
      [](T x, T dy) { return dy / x; });
  row(Activation{.name = "sqrt", .summary = "the square root", .needs_positive = true},
      [](T x) { return std::sqrt(x); },
      [](T x, T dy) { return dy / (2 * std::sqrt(x)); });
  // clang-format on
}

}  // namespace distop
