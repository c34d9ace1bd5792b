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
    sub,
    mul,
    div,
    divisor_grad,
    where,
    unless,
    mul3,
    mul5,
    affine,
    activation,
    activation_grad,
    gelu,
    gelu_grad,
    gelu_tanh,
    gelu_tanh_grad,
    equal,
    index_of_match,
    size,
    root,
    norm_grad,
    size_grad,
    size_equals,
    largest_size_grad,
    extreme_grad,
    logsumexp_grad,
    softmax,
    softmax_grad,
    squared_deviation,
    normalize,
    normalized_dot,
    normalize_grad,
    rescale,
    inverse_root,
    rms_grad,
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
    counted,
    target_weight,
    cross_entropy,
    cross_entropy_grad,
    frequency,
    cosine,
    sine,
    rotate,
  };

  // NOLINTNEXTLINE(google-explicit-constructor): most kinds are whole formulas
  constexpr Formula(Kind which, int activation_row = 0) : kind(which), row(activation_row) {}

  Kind kind;
  int row;  // of an activation, in its table
};

constexpr int max_arguments = 8;

namespace formula {

constexpr double infinity = HUGE_VAL;

DISTOP_SHARED inline double sign(double x) { return (x > 0 ? 1.0 : 0.0) - (x < 0 ? 1.0 : 0.0); }

DISTOP_SHARED inline double normal_cdf(double x) {
  constexpr double sqrt_half = 0.70710678118654752440;
  return 0.5 * std::erfc(-x * sqrt_half);
}
DISTOP_SHARED inline double x_times_density(double x) {
  constexpr double inverse_sqrt_two_pi = 0.39894228040143267794;
  return x * inverse_sqrt_two_pi * std::exp(-0.5 * x * x);
}

// The approximate gelu is x (1 + tanh(u)) / 2 with a cubic u, which is x sigmoid(2 u).
constexpr double gelu_scale = 2 * 0.79788456080286535588;
constexpr double gelu_cubic = 0.044715;
DISTOP_SHARED inline double gelu_gate(double x) {
  return sigmoid(gelu_scale * (x + gelu_cubic * x * x * x));
}

// PyTorch stops the logarithms of binary cross-entropy at -100. A NaN stays a NaN.
DISTOP_SHARED inline double floored(double log) { return log < -100 ? -100 : log; }
// One infinite element makes a whole row of a softmax NaN, as in PyTorch.
DISTOP_SHARED inline double unless_infinite(double logsumexp) {
  return logsumexp == infinity ? logsumexp - infinity : logsumexp;
}
DISTOP_SHARED inline double softmax(double x, double logsumexp) {
  return std::exp(x - unless_infinite(logsumexp));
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
    case Formula::sub: return use([](double a, double b) { return a - b; });
    case Formula::div: return use([](double a, double b) { return a / b; });
    case Formula::divisor_grad:
      return use([](double a, double b, double dy) { return -dy * (a / b / b); });
    case Formula::where:
      return use([](double condition, double a, double b) { return condition != 0 ? a : b; });
    case Formula::unless:
      return use([](double condition, double a) { return condition != 0 ? 0 : a; });
    case Formula::mul: return use([](double a, double b) { return a * b; });
    case Formula::mul3: return use([](double a, double b, double c) { return a * b * c; });
    case Formula::mul5:
      return use(
          [](double a, double b, double c, double d, double e) { return a * b * c * d * e; });
    case Formula::affine:
      return use([](double x, double factor, double term) { return x * factor + term; });
    case Formula::activation:
    case Formula::activation_grad: {
      int row = 0;
      return for_each_activation([&](Activation, auto value, auto gradient) {
        if (row == which.row && which.kind == Formula::activation) use(value);
        if (row == which.row && which.kind == Formula::activation_grad) use(gradient);
        ++row;
      });
    }
    case Formula::gelu: return use([](double x) { return x * formula::normal_cdf(x); });
    case Formula::gelu_grad:
      return use([](double x, double dy) {
        return dy * (formula::normal_cdf(x) + formula::x_times_density(x));
      });
    case Formula::gelu_tanh: return use([](double x) { return x * formula::gelu_gate(x); });
    case Formula::gelu_tanh_grad:
      return use([](double x, double dy) {
        const double gate = formula::gelu_gate(x);
        const double slope = formula::gelu_scale * (1 + 3 * formula::gelu_cubic * x * x);
        return dy * gate * (1 + x * (1 - gate) * slope);
      });

    case Formula::index_of_match:
      // A NaN is the largest of all, as in PyTorch.
      return use([](double x, double largest, double index) {
        return x == largest || std::isnan(x) ? index : formula::infinity;
      });
    case Formula::size: return use([](double x) { return std::fabs(x); });
    case Formula::root: return use([](double x) { return sqrt(x); });
    case Formula::norm_grad:
      return use([](double x, double squares, double dy) {
        return squares == 0 ? 0 : dy * (x / sqrt(squares));
      });
    case Formula::size_equals:
      return use([](double x, double largest) {
        return std::fabs(x) == largest || std::isnan(x) ? 1.0 : 0.0;
      });
    case Formula::size_grad: return use([](double x, double dy) { return formula::sign(x) * dy; });
    case Formula::largest_size_grad:
      return use([](double x, double largest, double dy, double ties) {
        return formula::sign(x) * (dy / ties) * (std::fabs(x) == largest ? 1 : 0);
      });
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
    case Formula::inverse_root:
      return use([](double square, double eps) { return 1 / sqrt(square + eps); });
    case Formula::rms_grad:
      return use([](double x, double scale, double dy, double w, double slope) {
        return scale * (dy * w - x * scale * slope);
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

    // Cross entropy. c is the class, which weighs `on` if it is the target and `off` if not.
    case Formula::counted:
      return use([](double t, double value, double divisor, double ignored) {
        // A mean of no weight is 0 / 0, whatever smoothing adds to it.
        const double share = divisor == 0 ? double{NAN} : value / divisor;
        return t == ignored ? 0 : share;
      });
    case Formula::target_weight:
      return use([](double c, double t, double on, double off, double ignored) {
        const double weight = c == t ? on : off;
        return t == ignored ? 0 : weight;
      });
    case Formula::cross_entropy:
      return use([](double x, double logsumexp, double c, double t, double on, double off,
                    double divisor, double ignored) {
        const double surprise = formula::unless_infinite(logsumexp) - x;
        // A masked class that has no weight adds nothing.
        const double other = off == 0 ? 0 : off * surprise;
        const double term = c == t ? on * surprise : other;
        return (t == ignored ? 0 : term) / divisor;
      });
    case Formula::cross_entropy_grad:
      return use([](double x, double logsumexp, double c, double t, double on, double off,
                    double total_weight, double dy) {
        // Term by term, so that an infinite dy gives what it does in PyTorch.
        const double other = off == 0 ? 0 : dy * off;
        return dy * total_weight * formula::softmax(x, logsumexp) - (c == t ? dy * on : other);
      });

    case Formula::frequency:
      return use(
          [](double pair, double base, double pairs) { return std::pow(base, -pair / pairs); });
    case Formula::cosine:
      return use([](double position, double frequency) { return std::cos(position * frequency); });
    case Formula::sine:
      return use([](double position, double frequency) { return std::sin(position * frequency); });
    case Formula::rotate:
      return use([](double own, double other, double cosine, double sine, double sign) {
        return own * cosine + sign * other * sine;
      });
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
