#pragma once

#include <cmath>
#include <numbers>
#include <vector>

#include "reference/engine/rounding.hpp"

namespace distop::reference {

// A value that carries its exact directional derivative (it is a dual number), and a running bound
// on the rounding error of computing it this way in floating point.
struct Number {
  // NOLINTNEXTLINE(google-explicit-constructor): constants take part in formulas
  Number(double exact = 0, double direction = 0) : value(exact), slope(direction) {}

  double value;
  double slope;
  double slope_error = 0;  // in roundings of float64
  ErrorBound rounding;
};

using Numbers = std::vector<Number>;

// f(a, b), given its partial derivatives and how many roundings it costs. An infinity times a zero
// is no contribution here: a masked element has none.
[[gnu::always_inline]] inline Number chain(double value, const Number& a, double by_a,
                                           const Number& b, double by_b, double roundings) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  Number result(value, times(by_a, a.slope) + times(by_b, b.slope));
  // The derivatives by a and b are themselves only as good as a and b are.
  const auto slope_error_of = [&](const Number& x, double by_x) {
    if (x.slope == 0) return times(std::abs(by_x), x.slope_error);
    const double relative = x.value == 0 ? 0 : x.rounding.error / std::abs(x.value);
    return times(std::abs(by_x),
                 x.slope_error + times(std::abs(x.slope), 8 + std::min(relative, 1e3)));
  };
  result.slope_error = slope_error_of(a, by_a) + slope_error_of(b, by_b);
  result.rounding.error = times(std::abs(by_a), a.rounding.error) +
                          times(std::abs(by_b), b.rounding.error) +
                          times(roundings, std::abs(value));
  result.rounding.spread =
      times(std::abs(by_a), a.rounding.spread) + times(std::abs(by_b), b.rounding.spread);
  return result;
}

inline Number operator+(const Number& a, const Number& b) {
  return chain(a.value + b.value, a, 1, b, 1, 1);
}
inline Number operator-(const Number& a, const Number& b) {
  return chain(a.value - b.value, a, 1, b, -1, 1);
}
inline Number operator-(const Number& a) { return chain(-a.value, a, -1, {}, 0, 0); }
inline Number operator*(const Number& a, const Number& b) {
  return chain(a.value * b.value, a, b.value, b, a.value, 1);
}
inline Number operator/(const Number& a, const Number& b) {
  const double quotient = a.value / b.value;
  return chain(quotient, a, 1 / b.value, b, -quotient / b.value, 2);
}

// Libraries' elementary functions are good to two units in the last place.
inline Number elementary(double value, const Number& x, double derivative) {
  return chain(value, x, derivative, {}, 0, 4);
}
inline Number exp(const Number& x) { return elementary(std::exp(x.value), x, std::exp(x.value)); }
inline Number log(const Number& x) { return elementary(std::log(x.value), x, 1 / x.value); }
inline Number log1p(const Number& x) {
  return elementary(std::log1p(x.value), x, 1 / (1 + x.value));
}
inline Number sqrt(const Number& x) {
  return elementary(std::sqrt(x.value), x, 0.5 / std::sqrt(x.value));
}
inline Number tanh(const Number& x) {
  const double value = std::tanh(x.value);
  return elementary(value, x, 1 - value * value);
}
inline Number erf(const Number& x) {
  return elementary(std::erf(x.value), x,
                    2 * std::numbers::inv_sqrtpi * std::exp(-x.value * x.value));
}

inline Number sigmoid(const Number& x) { return 1 / (1 + exp(-x)); }

}  // namespace distop::reference
