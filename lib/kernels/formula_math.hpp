#pragma once

#include <cmath>
#include <type_traits>

#include "core/dtype.hpp"
#include "kernels/activations.hpp"

// The arithmetic that several formulas share.
namespace distop::formula {

// A float64 statistic as the sum of two floats. Subtracted from an element that is near it, it
// leaves all the digits of the difference.
struct TwoFloats {
  float high;
  float low;

  DISTOP_SHARED static float low_part_of(double value) {
    const auto rest = static_cast<float>(value - static_cast<float>(value));
    return std::isfinite(rest) ? rest : 0;
  }
};
DISTOP_SHARED inline float operator-(float x, TwoFloats y) { return x - y.high - y.low; }

// Only a formula's second parameter may have this type.
template <typename T>
using Precise = std::conditional_t<std::is_same_v<T, float>, TwoFloats, double>;
constexpr int precise_argument = 1;

template <typename T>
DISTOP_SHARED T indicator(bool holds) {
  return holds ? 1 : 0;
}
template <typename T>
DISTOP_SHARED T sign(T x) {
  return indicator<T>(x > 0) - indicator<T>(x < 0);
}

// The same as exp(). The vector form leaves an element that underflows to a scalar one, and a
// masked row is full of them. So those that float32 would round to 0 never reach it.
template <typename T>
DISTOP_SHARED T exp_or_zero(T x) {
  if constexpr (std::is_same_v<T, float>) {
    constexpr float least = -104;
    const std::uint32_t kept = x < least ? 0 : UINT32_MAX;
    const float power = std::exp(same_bits<float>(same_bits<std::uint32_t>(x) & kept));
    return same_bits<float>(same_bits<std::uint32_t>(power) & kept);
  } else {
    return std::exp(x);
  }
}

template <typename T>
DISTOP_SHARED T normal_cdf(T x) {
  constexpr auto sqrt_half = static_cast<T>(0.70710678118654752440);
  // erfc keeps more digits of the lower tail, and takes twice as long.
  if constexpr (std::is_same_v<T, double>) return std::erfc(-x * sqrt_half) / 2;
  return (1 + std::erf(x * sqrt_half)) / 2;
}
template <typename T>
DISTOP_SHARED T x_times_density(T x) {
  constexpr auto inverse_sqrt_two_pi = static_cast<T>(0.39894228040143267794);
  return x * inverse_sqrt_two_pi * exp_or_zero(-x * x / 2);
}

// The approximate gelu is x (1 + tanh(u)) / 2 with a cubic u, which is x sigmoid(2 u).
template <typename T>
constexpr T gelu_scale = static_cast<T>(2 * 0.79788456080286535588);
template <typename T>
constexpr T gelu_cubic = static_cast<T>(0.044715);
template <typename T>
DISTOP_SHARED T gelu_gate(T x) {
  return sigmoid(gelu_scale<T> * (x + gelu_cubic<T> * x * x * x));
}

// PyTorch stops the logarithms of binary cross-entropy at -100. A NaN stays a NaN.
template <typename T>
DISTOP_SHARED T floored(T log) {
  return log < -100 ? -100 : log;
}
template <typename T>
DISTOP_SHARED T softmax(T x, Precise<T> logsumexp) {
  return exp_or_zero(x - logsumexp);
}

}  // namespace distop::formula
