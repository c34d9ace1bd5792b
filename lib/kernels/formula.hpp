#pragma once

#include <array>
#include <cmath>

#include "core/dims.hpp"
#include "core/reduce.hpp"

namespace distop {

// The element-wise arithmetic of every op, for both backends. Each comment lists the arguments.
enum class Formula {
  identity,           // a
  add,                // a, b
  mul,                // a, b
  mul3,               // a, b, c
  affine,             // a, factor, term
  relu,               // x
  relu_grad,          // x, dy
  gelu,               // x
  gelu_grad,          // x, dy
  tanh,               // x
  tanh_grad,          // x, dy
  equal,              // x, extreme
  extreme_grad,       // x, extreme, dy, ties
  logsumexp_grad,     // x, logsumexp, dy
  softmax,            // x, logsumexp, factor
  softmax_grad,       // x, logsumexp, dy, sum of softmax * dy
  squared_deviation,  // x, mean, factor
  normalize,          // x, mean, variance, w, b, eps
  normalized_dot,     // x, mean, variance, dy, w, eps, factor
  normalize_grad,     // x, mean, variance, dy, mean of w dy, mean of w dy * normalized x, w, eps
  rescale,            // dy, variance, w, eps
  l1,                 // the losses: x, target, factor
  mse,
  poisson,
  bce,
  bce_logits,
  kl_div,
  l1_grad,  // their gradients: x, target, dy, factor
  mse_grad,
  poisson_grad,
  bce_grad,
  bce_logits_grad,
  kl_div_grad,
};

constexpr int formula_count = static_cast<int>(Formula::kl_div_grad) + 1;
constexpr int max_arguments = 8;

namespace formula {

constexpr double infinity = HUGE_VAL;
constexpr double sqrt_half = 0.70710678118654752440;
constexpr double inverse_sqrt_two_pi = 0.39894228040143267794;

DISTOP_SHARED inline double normal_cdf(double x) { return 0.5 * std::erfc(-x * sqrt_half); }
// PyTorch stops the logarithms of binary cross-entropy at -100. A NaN stays a NaN.
DISTOP_SHARED inline double floored(double log) { return log < -100 ? -100 : log; }
// One infinite element makes a whole row of a softmax NaN, as in PyTorch.
DISTOP_SHARED inline double softmax(double x, double logsumexp) {
  return logsumexp == infinity ? logsumexp - infinity : std::exp(x - logsumexp);
}

DISTOP_SHARED inline double loss(Formula formula, double x, double t) {
  switch (formula) {
    case Formula::l1: return std::fabs(x - t);
    case Formula::mse: return (x - t) * (x - t);
    case Formula::poisson: return std::exp(x) - t * x;
    case Formula::bce: return (t - 1) * floored(std::log1p(-x)) - t * floored(std::log(x));
    case Formula::bce_logits:
      return (1 - t) * x - std::fmin(x, 0.0) + std::log1p(std::exp(-std::fabs(x)));
    default: return (t == 0 ? 0 : t * std::log(t)) - t * x;
  }
}

DISTOP_SHARED inline double loss_slope(Formula formula, double x, double t) {
  switch (formula) {
    case Formula::l1_grad: return (x > t ? 1.0 : 0.0) - (x < t ? 1.0 : 0.0);
    case Formula::mse_grad: return 2 * (x - t);
    case Formula::poisson_grad: return std::exp(x) - t;
    case Formula::bce_grad: return (x - t) / std::fmax((1 - x) * x, double{1e-12F});
    case Formula::bce_logits_grad: return 1 / (1 + std::exp(-x)) - t;
    default: return -t;
  }
}

}  // namespace formula

// `v(i)` is the ith argument. Where `formula` is a constant, all but its own line folds away.
template <typename Arguments>
[[gnu::always_inline]] DISTOP_SHARED inline double evaluate(Formula formula, Arguments v) {
  const double x = v(0);
  switch (formula) {
    case Formula::identity: return x;
    case Formula::add: return x + v(1);
    case Formula::mul: return x * v(1);
    case Formula::mul3: return x * v(1) * v(2);
    case Formula::affine: return x * v(1) + v(2);
    case Formula::relu: return x <= 0 ? 0 : x;
    case Formula::relu_grad: return x <= 0 ? 0 : v(1);
    case Formula::gelu: return x * formula::normal_cdf(x);
    case Formula::gelu_grad:
      return v(1) *
             (formula::normal_cdf(x) + x * formula::inverse_sqrt_two_pi * std::exp(-0.5 * x * x));
    case Formula::tanh: return std::tanh(x);
    case Formula::tanh_grad: return v(1) * (1 - std::tanh(x) * std::tanh(x));
    case Formula::equal: return x == v(1) ? 1 : 0;
    case Formula::extreme_grad: return v(2) / v(3) * (x == v(1) ? 1 : 0);
    case Formula::logsumexp_grad: return v(2) * std::exp(x - v(1));
    case Formula::softmax: return formula::softmax(x, v(1)) * v(2);
    case Formula::softmax_grad: return formula::softmax(x, v(1)) * (v(2) - v(3));
    case Formula::squared_deviation: return (x - v(1)) * (x - v(1)) * v(2);
    case Formula::normalize: return (x - v(1)) / std::sqrt(v(2) + v(5)) * v(3) + v(4);
    case Formula::normalized_dot: return (x - v(1)) / std::sqrt(v(2) + v(5)) * v(3) * v(4) * v(6);
    case Formula::normalize_grad: {
      const double inverse = 1 / std::sqrt(v(2) + v(7));
      return inverse * (v(3) * v(6) - v(4) - (x - v(1)) * inverse * v(5));
    }
    case Formula::rescale: return x / std::sqrt(v(1) + v(3)) * v(2);
    default:
      if (formula < Formula::l1_grad) return formula::loss(formula, x, v(1)) * v(2);
      return formula::loss_slope(formula, x, v(1)) * v(2) * v(3);
  }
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
