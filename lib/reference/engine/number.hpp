#pragma once

#include <cfloat>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "reference/engine/storage_error.hpp"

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
  StorageError stored;
  // What the shared stores do if each errs upward. Its sign tells whether they cancel in a sum.
  double lean = 0;
  // An element's own store on the way to it exceeds the dtype. A sum that does so is a fault.
  bool may_overflow = false;
  bool varies_in_row = false;  // so a store of it is an element's own
};

using Numbers = std::vector<Number>;

// The precision in which Numbers are taken to be computed. Operators cannot be handed one, so like
// a rounding mode it holds for a scope.
class Computing {
 public:
  explicit Computing(const Precision& precision) : outer_(std::exchange(current, &precision)) {}
  ~Computing() { current = outer_; }
  Computing(const Computing&) = delete;
  Computing& operator=(const Computing&) = delete;

  static const Precision& precision() { return *current; }

 private:
  static constexpr Precision exact{};
  static inline thread_local const Precision* current = &exact;

  const Precision* outer_;
};

// How far a program's value may be from this one.
inline double error_of(const Number& x) {
  const Precision& precision = Computing::precision();
  const double stores = precision.stores_intermediates() ? x.stored.limit() : 0;
  return precision.arithmetic * x.rounding.error + precision.storage * stores;
}

struct Cost {
  double roundings;
  // A sum or a logarithm is the same number however a formula is arranged, so its store errs by
  // half of that number's last digit. A product may be scaled otherwise.
  bool has_known_scale = false;
};

// `result` with the stores of a and b, and its own.
Number with_stores(Number result, const Number& a, double by_a, const Number& b, double by_b,
                   Cost cost);
// Another program may arrange a formula so that it also rounds some terms with this norm.
void add_roundings(Number& x, double norm);
// Derivatives tell only what small errors do. This is for an operation that makes more of them.
Number magnified(Number x, double factor);

// An infinity times a zero is no contribution here: a masked element has none.
inline double times(double x, double y) { return x == 0 || y == 0 ? 0 : x * y; }

// The derivative by x is itself only as good as x is.
[[gnu::always_inline]] inline double slope_error_of(const Number& x, double by_x) {
  if (x.slope == 0) return times(std::abs(by_x), x.slope_error);
  const double relative = std::isnormal(x.value) ? x.rounding.error / std::abs(x.value) : 0;
  return times(std::abs(by_x),
               x.slope_error + times(std::abs(x.slope), 8 + std::min(relative, 1e3)));
}

// f(a, b), given its partial derivatives. Numbers are passed on by value, so that the common case
// stays in registers.
[[gnu::always_inline]] inline Number chain(double value, const Number& a, double by_a,
                                           const Number& b, double by_b, Cost cost) {
  Number result(value, times(by_a, a.slope) + times(by_b, b.slope));
  result.slope_error = slope_error_of(a, by_a) + slope_error_of(b, by_b);
  result.rounding.error = times(std::abs(by_a), a.rounding.error) +
                          times(std::abs(by_b), b.rounding.error) +
                          times(cost.roundings, std::abs(value));
  result.rounding.spread =
      times(std::abs(by_a), a.rounding.spread) + times(std::abs(by_b), b.rounding.spread);
  if (Computing::precision().foreign) return with_stores(result, a, by_a, b, by_b, cost);
  return result;
}

// Errors below this share of a number are left to the margins.
constexpr double small_error = 1e-3;

constexpr Cost cost_of_adding{.roundings = 1, .has_known_scale = true};

[[gnu::always_inline]] inline Number operator+(const Number& a, const Number& b) {
  return chain(a.value + b.value, a, 1, b, 1, cost_of_adding);
}
[[gnu::always_inline]] inline Number operator-(const Number& a, const Number& b) {
  return chain(a.value - b.value, a, 1, b, -1, cost_of_adding);
}
[[gnu::always_inline]] inline Number operator-(const Number& a) {
  return chain(-a.value, a, -1, {}, 0, {0});
}
[[gnu::always_inline]] inline Number operator*(const Number& a, const Number& b) {
  Number product = chain(a.value * b.value, a, b.value, b, a.value, {1});
  // The errors multiply too, and where both factors have cancelled to nothing that is all there is.
  if (a.rounding.error > 0 && b.rounding.error > 0) {
    const Precision& precision = Computing::precision();
    product.rounding.error += a.rounding.error * precision.arithmetic * b.rounding.error;
    if (precision.stores_intermediates()) {
      product.stored.shared +=
          Stores::one(a.stored.shared.within(2) * precision.storage * b.stored.shared.within(2));
    }
  }
  return product;
}
[[gnu::always_inline]] inline Number operator/(const Number& a, const Number& b) {
  const double value = a.value / b.value;
  const Number quotient = chain(value, a, 1 / b.value, b, -value / b.value, {2});
  const double doubt = error_of(b);
  if (doubt > small_error * std::abs(b.value))
    return magnified(quotient, 1 / std::max(1 - doubt / std::abs(b.value), 0.0));
  return quotient;
}

// Libraries' elementary functions are good to two units in the last place.
inline Number elementary(double value, const Number& x, double derivative) {
  return chain(value, x, derivative, {}, 0, {4});
}
// A program may have zero in its place, and a later factor makes that more than any floor.
inline Number perhaps_lost(Number x) {
  const double arithmetic = Computing::precision().arithmetic;
  if (arithmetic > 0) x.rounding.error += std::abs(x.value) / arithmetic;
  return x;
}
inline Number exp(const Number& x) {
  const double value = std::exp(x.value);
  const Number power = elementary(value, x, value);
  if (value < std::min<double>(Computing::precision().floor, FLT_MIN)) return perhaps_lost(power);
  const double doubt = value == 0 ? 0 : error_of(x);
  if (doubt > small_error) return magnified(power, std::expm1(doubt) / doubt);
  return power;
}
inline Number log(const Number& x) {
  return chain(std::log(x.value), x, 1 / x.value, {}, 0, {.roundings = 4, .has_known_scale = true});
}
inline Number log1p(const Number& x) {
  return elementary(std::log1p(x.value), x, 1 / (1 + x.value));
}
inline Number sqrt(const Number& x) {
  const Number root = elementary(std::sqrt(x.value), x, 0.5 / std::sqrt(x.value));
  const double doubt = error_of(x);
  if (doubt > small_error * x.value)
    return magnified(root, 2 / (1 + std::sqrt(std::max(1 - doubt / x.value, 0.0))));
  return root;
}
inline Number tanh(const Number& x) {
  const double value = std::tanh(x.value);
  return elementary(value, x, 1 - value * value);
}
inline Number erf(const Number& x) {
  return elementary(std::erf(x.value), x,
                    2 * std::numbers::inv_sqrtpi * std::exp(-x.value * x.value));
}

// In the form that cannot overflow. Another program's exp(-x) may, and then it has zero.
inline Number sigmoid(const Number& x) {
  if (x.value >= 0) return 1 / (1 + exp(-x));
  const Number share = exp(x) / (1 + exp(x));
  const Precision& precision = Computing::precision();
  return precision.foreign && share.value * precision.largest < 2 ? perhaps_lost(share) : share;
}

}  // namespace distop::reference
