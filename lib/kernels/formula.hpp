#pragma once

#include <array>
#include <cmath>

#include "core/dims.hpp"
#include "core/reduce.hpp"
#include "kernels/activations.hpp"

namespace distop {

// Names a piece of element-wise arithmetic. with_formula() has its arguments and its definition.
struct Formula {
  enum Kind {
    identity,
    add,
    mul,
    mul3,
    affine,
    activation,
    activation_grad,
    equal,
    extreme_grad,
    logsumexp_grad,
    softmax,
    softmax_grad,
    squared_deviation,
    normalize,
    normalized_dot,
    normalize_grad,
    rescale,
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
  };

  // NOLINTNEXTLINE(google-explicit-constructor): most kinds are whole formulas
  constexpr Formula(Kind which, int activation_row = 0) : kind(which), row(activation_row) {}

  Kind kind;
  int row;  // of an activation, in its table
};

constexpr int max_arguments = 8;

namespace formula {

constexpr double infinity = HUGE_VAL;

// PyTorch stops the logarithms of binary cross-entropy at -100. A NaN stays a NaN.
DISTOP_SHARED inline double floored(double log) { return log < -100 ? -100 : log; }
// One infinite element makes a whole row of a softmax NaN, as in PyTorch.
DISTOP_SHARED inline double softmax(double x, double logsumexp) {
  return logsumexp == infinity ? logsumexp - infinity : std::exp(x - logsumexp);
}

// Of a lambda.
template <typename Function>
constexpr int arity = arity<decltype(&Function::operator())>;
template <typename Lambda, typename... Arguments>
inline constexpr int arity<double (Lambda::*)(Arguments...) const> = sizeof...(Arguments);

// function(argument(0), argument(1), ...)
template <typename Function, typename Argument, typename... Known>
[[gnu::always_inline]] DISTOP_SHARED inline double call(Function function, Argument argument,
                                                        Known... known) {
  if constexpr (sizeof...(Known) == arity<Function>) {
    return function(known...);
  } else {
    return call(function, argument, known..., argument(sizeof...(Known)));
  }
}

}  // namespace formula

// Calls `use` with the formula as a lambda of doubles. Both backends compile these.
template <typename Use>
[[gnu::always_inline]] DISTOP_SHARED inline void with_formula(Formula which, Use use) {
  using std::exp;
  using std::sqrt;
  switch (which.kind) {
    case Formula::identity: return use([](double x) { return x; });
    case Formula::add: return use([](double a, double b) { return a + b; });
    case Formula::mul: return use([](double a, double b) { return a * b; });
    case Formula::mul3: return use([](double a, double b, double c) { return a * b * c; });
    case Formula::affine:
      return use([](double x, double factor, double term) { return x * factor + term; });
    case Formula::activation:
    case Formula::activation_grad: {
      int row = 0;
      return for_each_activation([&](const char*, const char*, auto value, auto gradient) {
        if (row == which.row && which.kind == Formula::activation) use(value);
        if (row == which.row && which.kind == Formula::activation_grad) use(gradient);
        ++row;
      });
    }

    case Formula::equal: return use([](double a, double b) { return a == b ? 1.0 : 0.0; });
    case Formula::extreme_grad:
      return use([](double x, double extreme, double dy, double ties) {
        return dy / ties * (x == extreme ? 1 : 0);
      });
    case Formula::logsumexp_grad:
      return use([](double x, double logsumexp, double dy) { return dy * exp(x - logsumexp); });
    case Formula::softmax:
      return use([](double x, double logsumexp, double factor) {
        return formula::softmax(x, logsumexp) * factor;
      });
    case Formula::softmax_grad:
      return use([](double x, double logsumexp, double dy, double sum_of_y_dy) {
        return formula::softmax(x, logsumexp) * (dy - sum_of_y_dy);
      });

    case Formula::squared_deviation:
      return use(
          [](double x, double mean, double factor) { return (x - mean) * (x - mean) * factor; });
    case Formula::normalize:
      return use([](double x, double mean, double variance, double w, double b, double eps) {
        return (x - mean) / sqrt(variance + eps) * w + b;
      });
    case Formula::normalized_dot:
      return use([](double x, double mean, double variance, double dy, double w, double eps,
                    double factor) { return (x - mean) / sqrt(variance + eps) * dy * w * factor; });
    case Formula::normalize_grad:
      // With g = w dy, `shift` is the row's mean of g, and `slope` that of g times the normalised
      // x.
      return use([](double x, double mean, double variance, double dy, double shift, double slope,
                    double w, double eps) {
        const double inverse = 1 / sqrt(variance + eps);
        return inverse * (dy * w - shift - (x - mean) * inverse * slope);
      });
    case Formula::rescale:
      return use([](double dy, double variance, double w, double eps) {
        return dy / sqrt(variance + eps) * w;
      });

    // The losses. t is the target, and `factor` makes a sum a mean.
    case Formula::l1:
      return use([](double x, double t, double factor) { return std::fabs(x - t) * factor; });
    case Formula::l1_grad:
      return use([](double x, double t, double dy, double factor) {
        return ((x > t ? 1.0 : 0.0) - (x < t ? 1.0 : 0.0)) * dy * factor;
      });
    case Formula::mse:
      return use([](double x, double t, double factor) { return (x - t) * (x - t) * factor; });
    case Formula::mse_grad:
      return use(
          [](double x, double t, double dy, double factor) { return 2 * (x - t) * dy * factor; });
    case Formula::poisson:
      return use([](double x, double t, double factor) { return (exp(x) - t * x) * factor; });
    case Formula::poisson_grad:
      return use(
          [](double x, double t, double dy, double factor) { return (exp(x) - t) * dy * factor; });
    case Formula::bce:
      return use([](double x, double t, double factor) {
        return ((t - 1) * formula::floored(std::log1p(-x)) - t * formula::floored(std::log(x))) *
               factor;
      });
    case Formula::bce_grad:
      return use([](double x, double t, double dy, double factor) {
        return (x - t) / std::fmax((1 - x) * x, double{1e-12F}) * dy * factor;
      });
    case Formula::bce_logits:
      return use([](double x, double t, double factor) {
        return ((1 - t) * x - std::fmin(x, 0.0) + std::log1p(exp(-std::fabs(x)))) * factor;
      });
    case Formula::bce_logits_grad:
      return use([](double x, double t, double dy, double factor) {
        return (1 / (1 + exp(-x)) - t) * dy * factor;
      });
    case Formula::kl_div:
      return use([](double x, double t, double factor) {
        return ((t == 0 ? 0 : t * std::log(t)) - t * x) * factor;
      });
    case Formula::kl_div_grad:
      return use([](double /*x*/, double t, double dy, double factor) { return -t * dy * factor; });
  }
  DISTOP_UNREACHABLE();
}

// Combines terms one by one. A logsumexp is kept as `value + log(weight)`, where `value` is the
// largest term so far, so that nothing overflows.
struct Accumulator {
  double value;
  double weight;

  DISTOP_SHARED static Accumulator neutral(Reduce reduce) {
    if (reduce == Reduce::sum) return {0, 0};
    return {reduce == Reduce::min ? formula::infinity : -formula::infinity, 0};
  }
  DISTOP_SHARED void include(Reduce reduce, Accumulator other) {
    const double term = other.value;
    if (reduce == Reduce::sum) {
      value += term;
    } else if (std::isnan(term) || (reduce == Reduce::min ? term < value : term > value)) {
      if (reduce == Reduce::logsumexp) weight = weight * std::exp(value - term) + other.weight;
      value = term;
    } else if (reduce == Reduce::logsumexp) {
      weight += term == value ? other.weight : other.weight * std::exp(term - value);
    }
  }
  DISTOP_SHARED void include(Reduce reduce, double term) { include(reduce, Accumulator{term, 1}); }
  DISTOP_SHARED double result(Reduce reduce) const {
    return reduce == Reduce::logsumexp ? value + std::log(weight) : value;
  }
};

}  // namespace distop
