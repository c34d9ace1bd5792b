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
inline double times(double x, double y) {
  const double product = y == 0 ? 0 : x * y;
  return x == 0 ? 0 : product;
}

// The derivative by x is itself only as good as x is.
[[gnu::always_inline]] inline double slope_error_of(const Number& x, double by_x) {
  const double size = std::abs(x.value);
  const double relative = size >= DBL_MIN && size <= DBL_MAX ? x.rounding.error / size : 0;
  const double factor = 8 + (1e3 < relative ? 1e3 : relative);
  return times(std::abs(by_x), x.slope_error + times(std::abs(x.slope), factor));
}

// f(a, b), given its partial derivatives, with no regard to stores. Numbers are passed on by value,
// so that the common case stays in registers.
[[gnu::always_inline]] inline Number plain_chain(double value, const Number& a, double by_a,
                                                 const Number& b, double by_b, Cost cost) {
  Number result(value, times(by_a, a.slope) + times(by_b, b.slope));
  result.slope_error = slope_error_of(a, by_a) + slope_error_of(b, by_b);
  result.rounding.error = times(std::abs(by_a), a.rounding.error) +
                          times(std::abs(by_b), b.rounding.error) +
                          times(cost.roundings, std::abs(value));
  result.rounding.spread =
      times(std::abs(by_a), a.rounding.spread) + times(std::abs(by_b), b.rounding.spread);
  return result;
}

[[gnu::always_inline]] inline Number chain(double value, const Number& a, double by_a,
                                           const Number& b, double by_b, Cost cost) {
  const Number result = plain_chain(value, a, by_a, b, by_b, cost);
  if (Computing::precision().foreign) return with_stores(result, a, by_a, b, by_b, cost);
  return result;
}

// Errors below this share of a number are left to the margins.
constexpr double small_error = 1e-3;

constexpr Cost cost_of_adding{.roundings = 1, .has_known_scale = true};
constexpr Cost cost_of_multiplying{.roundings = 1};
constexpr Cost cost_of_dividing{.roundings = 2};
// Two units in the last place. The margin of precision_of_formulas() makes that the four which
// vector libraries state.
constexpr Cost cost_of_a_function{.roundings = 4};

// The errors multiply too, and where both factors have cancelled to nothing that is all there is.
[[gnu::always_inline]] inline double product_of_errors(const Number& a, const Number& b,
                                                       double unit) {
  const double product = b.rounding.error > 0 ? a.rounding.error * unit * b.rounding.error : 0;
  return a.rounding.error > 0 ? product : 0;
}

// What rounding a subnormal product or quotient of float32 may lose, in roundings. The floor of a
// bound covers that in a result, but not once a later factor has magnified it.
inline double subnormal_error() {
  const Precision& precision = Computing::precision();
  return precision.accumulator == FLT_EPSILON / 2 ? FLT_TRUE_MIN / precision.arithmetic : 0;
}
[[gnu::always_inline]] inline double if_subnormal(double value, double error) {
  const double unless_zero = value == 0 ? 0 : error;
  return std::abs(value) < FLT_MIN ? unless_zero : 0;
}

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
  const Precision& precision = Computing::precision();
  Number product = chain(a.value * b.value, a, b.value, b, a.value, cost_of_multiplying);
  product.rounding.error += product_of_errors(a, b, precision.arithmetic);
  product.rounding.error += if_subnormal(product.value, subnormal_error());
  if (precision.stores_intermediates() && a.rounding.error > 0 && b.rounding.error > 0) {
    product.stored.shared +=
        Stores::one(a.stored.shared.within(2) * precision.storage * b.stored.shared.within(2));
  }
  return product;
}
[[gnu::always_inline]] inline Number operator/(const Number& a, const Number& b) {
  const double value = a.value / b.value;
  Number quotient = chain(value, a, 1 / b.value, b, -value / b.value, cost_of_dividing);
  quotient.rounding.error += if_subnormal(value, subnormal_error());
  const double doubt = error_of(b);
  if (doubt > small_error * std::abs(b.value))
    return magnified(quotient, 1 / std::max(1 - doubt / std::abs(b.value), 0.0));
  return quotient;
}

// A function at one point.
struct Tangent {
  double value;
  double derivative;
};

inline Tangent tangent_of_exp(double x) {
  const double value = std::exp(x);
  return {value, value};
}
inline Tangent tangent_of_log(double x) { return {std::log(x), 1 / x}; }
inline Tangent tangent_of_log1p(double x) { return {std::log1p(x), 1 / (1 + x)}; }
inline Tangent tangent_of_sqrt(double x) { return {std::sqrt(x), 0.5 / std::sqrt(x)}; }
inline Tangent tangent_of_tanh(double x) {
  const double value = std::tanh(x);
  return {value, 1 - value * value};
}
inline Tangent tangent_of_erf(double x) {
  return {std::erf(x), 2 * std::numbers::inv_sqrtpi * std::exp(-x * x)};
}

inline Number elementary(const Number& x, Tangent tangent, Cost cost = cost_of_a_function) {
  return chain(tangent.value, x, tangent.derivative, {}, 0, cost);
}
// A program may have zero in its place, and a later factor makes that more than any floor.
inline Number perhaps_lost(Number x) {
  const double arithmetic = Computing::precision().arithmetic;
  if (arithmetic > 0) x.rounding.error += std::abs(x.value) / arithmetic;
  return x;
}
// A smaller exponential is perhaps lost.
inline double least_kept_power() { return std::min<double>(Computing::precision().floor, FLT_MIN); }

inline Number exp(const Number& x) {
  const Number power = elementary(x, tangent_of_exp(x.value));
  if (power.value < least_kept_power()) return perhaps_lost(power);
  const double doubt = power.value == 0 ? 0 : error_of(x);
  if (doubt > small_error) return magnified(power, std::expm1(doubt) / doubt);
  return power;
}
inline Number log(const Number& x) {
  return elementary(x, tangent_of_log(x.value),
                    {.roundings = cost_of_a_function.roundings, .has_known_scale = true});
}
inline Number log1p(const Number& x) { return elementary(x, tangent_of_log1p(x.value)); }
inline Number sqrt(const Number& x) {
  const Number root = elementary(x, tangent_of_sqrt(x.value));
  const double doubt = error_of(x);
  if (doubt > small_error * x.value)
    return magnified(root, 2 / (1 + std::sqrt(std::max(1 - doubt / x.value, 0.0))));
  return root;
}
inline Number tanh(const Number& x) { return elementary(x, tangent_of_tanh(x.value)); }
inline Number erf(const Number& x) { return elementary(x, tangent_of_erf(x.value)); }

}  // namespace distop::reference
