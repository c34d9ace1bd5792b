#pragma once

#include "kernels/formula.hpp"
#include "kernels/formula_math.hpp"

namespace distop {
namespace formula {

// Of a lambda.
template <typename Function>
struct Traits : Traits<decltype(&Function::operator())> {};
template <typename Lambda, typename Result, typename... Parameters>
struct Traits<Result (Lambda::*)(Parameters...) const> {
  static constexpr int arity = sizeof...(Parameters);
  static constexpr bool takes_two_floats = (std::is_same_v<Parameters, TwoFloats> || ...);
};

// function(argument(0), argument(1), ...). `argument(arity)` is the low part of a Precise one.
template <typename Function, typename Argument, typename... Known>
[[gnu::always_inline]] DISTOP_SHARED inline auto call(Function function, Argument argument,
                                                      Known... known) {
  constexpr int next = sizeof...(Known);
  constexpr int arity = Traits<Function>::arity;
  if constexpr (next == arity) {
    return function(known...);
  } else if constexpr (next == precise_argument && Traits<Function>::takes_two_floats) {
    return call(function, argument, known..., TwoFloats{argument(next), argument(arity)});
  } else {
    return call(function, argument, known..., argument(next));
  }
}

}  // namespace formula

// Calls `use` with the formula as a lambda of T, which is float or double. Both backends compile
// these. One that is written in doubles has no float32 form, and is left out unless `Wide`.
template <typename T, bool Wide = std::is_same_v<T, double>, typename Use>
[[gnu::always_inline]] DISTOP_SHARED inline void with_formula(Formula which, Use use) {
  using formula::indicator;
  using std::exp;
  using std::sqrt;
  using Precise = formula::Precise<T>;
  const auto use_wide = [&]([[maybe_unused]] auto function) {
    if constexpr (Wide) use(function);
  };
  switch (which.kind) {
    case Formula::identity: return use([](T x) { return x; });
    case Formula::add: return use([](T a, T b) { return a + b; });
    case Formula::sub: return use([](T a, T b) { return a - b; });
    case Formula::div: return use([](T a, T b) { return a / b; });
    case Formula::divisor_grad:
      return use_wide([](double a, double b, double dy) { return -dy * (a / b / b); });
    case Formula::where: return use([](T a, T condition, T b) { return condition != 0 ? a : b; });
    case Formula::unless: return use([](T a, T condition) { return condition != 0 ? 0 : a; });
    case Formula::mul: return use([](T a, T b) { return a * b; });
    case Formula::mul3: return use([](T a, T b, T c) { return a * b * c; });
    case Formula::mul5: return use([](T a, T b, T c, T d, T e) { return a * b * (c * d) * e; });
    case Formula::times_difference: return use([](T a, T b, T c) { return a * (b - c); });
    case Formula::affine:
      return use_wide([](double x, double factor, double term) { return x * factor + term; });
    case Formula::activation:
    case Formula::activation_grad: {
      int row = 0;
      return for_each_activation<T>([&](Activation, auto value, auto gradient) {
        if (row == which.row && which.kind == Formula::activation) use(value);
        if (row == which.row && which.kind == Formula::activation_grad) use(gradient);
        ++row;
      });
    }
    case Formula::gelu: return use([](T x) { return x * formula::normal_cdf(x); });
    case Formula::gelu_grad:
      return use(
          [](T x, T dy) { return dy * (formula::normal_cdf(x) + formula::x_times_density(x)); });
    case Formula::gelu_grad_from_y:
      return use([](T x, T y, T dy) {
        // So near zero, y may have lost digits, and the share has none to lose.
        const T share = std::fabs(x) < T{0x1p-60} ? T{0.5} : y / x;
        return dy * (share + formula::x_times_density(x));
      });
    case Formula::gelu_tanh: return use([](T x) { return x * formula::gelu_gate(x); });
    case Formula::gelu_tanh_grad:
      return use([](T x, T dy) {
        const T gate = formula::gelu_gate(x);
        const T slope = formula::gelu_scale<T> * (1 + 3 * formula::gelu_cubic<T> * x * x);
        return dy * gate * (1 + x * (1 - gate) * slope);
      });

    case Formula::index_of_match:
      // A NaN is the largest of all, as in PyTorch.
      return use_wide([](double x, double largest, double index) {
        return x == largest || std::isnan(x) ? index : formula::infinity;
      });
    case Formula::size: return use([](T x) { return std::fabs(x); });
    case Formula::root: return use_wide([](double x) { return sqrt(x); });
    case Formula::norm_grad:
      return use_wide(
          [](double x, double norm, double dy) { return norm == 0 ? 0 : dy * (x / norm); });
    case Formula::size_equals:
      return use(
          [](T x, T largest) { return std::isnan(x) ? 1 : indicator<T>(std::fabs(x) == largest); });
    case Formula::size_grad: return use([](T x, T dy) { return formula::sign(x) * dy; });
    case Formula::largest_size_grad:
      return use([](T x, T largest, T dy, T ties) {
        return formula::sign(x) * (dy / ties) * indicator<T>(std::fabs(x) == largest);
      });
    case Formula::equal: return use([](T a, T b) { return indicator<T>(a == b); });
    case Formula::extreme_grad:
      return use(
          [](T x, T extreme, T dy, T ties) { return dy / ties * indicator<T>(x == extreme); });
    case Formula::normalizer:
      // One infinite element makes a whole row of a softmax NaN, as in PyTorch.
      return use_wide([](double logsumexp) {
        return logsumexp == formula::infinity ? double{NAN} : logsumexp;
      });
    case Formula::softmax:
      return use(
          [](T x, Precise logsumexp, T factor) { return formula::softmax(x, logsumexp) * factor; });
    case Formula::softmax_grad:
      return use([](T x, Precise logsumexp, T dy, T sum_of_y_dy) {
        return formula::softmax(x, logsumexp) * (dy - sum_of_y_dy);
      });

    // The normalisations. `scale` is the inverse root of the variance.
    case Formula::squared_deviation:
      return use([](T x, Precise mean, T factor) { return (x - mean) * (x - mean) * factor; });
    case Formula::inverse_root:
      return use_wide([](double square, double eps) { return 1 / sqrt(square + eps); });
    case Formula::normalize:
      return use([](T x, Precise mean, T scale, T w, T b) { return (x - mean) * scale * w + b; });
    case Formula::normalized_dot:
      return use([](T x, Precise mean, T scale, T dy, T w, T factor) {
        return (x - mean) * scale * (dy * w) * factor;
      });
    case Formula::normalize_grad:
      // With g = w dy, `shift` is the row's mean of g, and `slope` that of g times the normalised
      // x.
      return use([](T x, Precise mean, T scale, T dy, T shift, T slope, T w) {
        return scale * (dy * w - shift - (x - mean) * scale * slope);
      });
    case Formula::rms_grad:
      return use(
          [](T x, T scale, T dy, T w, T slope) { return scale * (dy * w - x * scale * slope); });

    // The losses. t is the target, and `factor` makes a sum a mean.
    case Formula::l1: return use([](T x, T t, T factor) { return std::fabs(x - t) * factor; });
    case Formula::l1_grad:
      return use([](T x, T t, T dy, T factor) {
        return (indicator<T>(x > t) - indicator<T>(x < t)) * dy * factor;
      });
    case Formula::mse: return use([](T x, T t, T factor) { return (x - t) * (x - t) * factor; });
    case Formula::mse_grad:
      return use([](T x, T t, T dy, T factor) { return 2 * (x - t) * dy * factor; });
    case Formula::poisson: return use([](T x, T t, T factor) { return (exp(x) - t * x) * factor; });
    case Formula::poisson_grad:
      return use([](T x, T t, T dy, T factor) { return (exp(x) - t) * dy * factor; });
    case Formula::bce:
      return use([](T x, T t, T factor) {
        return ((t - 1) * formula::floored(std::log1p(-x)) - t * formula::floored(std::log(x))) *
               factor;
      });
    case Formula::bce_grad:
      return use([](T x, T t, T dy, T factor) {
        const T product = (1 - x) * x;
        return (x - t) / (product > T{1e-12F} ? product : T{1e-12F}) * dy * factor;
      });
    case Formula::bce_logits:
      return use([](T x, T t, T factor) {
        const T rest = std::log1p(formula::exp_or_zero(-std::fabs(x)));
        return ((1 - t) * x - (x < 0 ? x : 0) + rest) * factor;
      });
    case Formula::bce_logits_grad:
      return use([](T x, T t, T dy, T factor) { return (sigmoid(x) - t) * dy * factor; });
    case Formula::kl_div:
      return use([](T x, T t, T factor) {
        return (t * std::log(t + indicator<T>(t == 0)) - t * x) * factor;
      });
    case Formula::kl_div_grad:
      return use([](T /*x*/, T t, T dy, T factor) { return -t * dy * factor; });

    // Cross entropy. c is the class, which weighs `on` if it is the target and `off` if not.
    case Formula::counted:
      return use_wide([](double t, double value, double divisor, double ignored) {
        // A mean of no weight is 0 / 0, whatever smoothing adds to it.
        const double share = divisor == 0 ? double{NAN} : value / divisor;
        return t == ignored ? 0 : share;
      });
    case Formula::target_weight:
      return use_wide([](double c, double t, double on, double off, double ignored) {
        const double weight = c == t ? on : off;
        return t == ignored ? 0 : weight;
      });
    case Formula::cross_entropy:
      return use([](T x, Precise logsumexp, T c, T t, T on, T off, T divisor, T ignored) {
        const T surprise = -(x - logsumexp);
        // A masked class that has no weight adds nothing.
        const T other = off == 0 ? 0 : off * surprise;
        const T term = c == t ? on * surprise : other;
        return (t == ignored ? 0 : term) / divisor;
      });
    case Formula::cross_entropy_grad:
      return use([](T x, Precise logsumexp, T c, T t, T on, T off, T total_weight, T dy) {
        // Term by term, so that an infinite dy gives what it does in PyTorch.
        const T other = off == 0 ? 0 : dy * off;
        return dy * total_weight * formula::softmax(x, logsumexp) - (c == t ? dy * on : other);
      });
    case Formula::plain_cross_entropy_grad:
      return use([](T x, Precise logsumexp, T c, T t, T dy) {
        return dy * formula::softmax(x, logsumexp) - (c == t ? dy : 0);
      });

    case Formula::frequency:
      return use_wide(
          [](double pair, double base, double pairs) { return std::pow(base, -pair / pairs); });
    case Formula::cosine:
      return use_wide(
          [](double position, double frequency) { return std::cos(position * frequency); });
    case Formula::sine:
      return use_wide(
          [](double position, double frequency) { return std::sin(position * frequency); });
    case Formula::rotate:
      return use([](T own, T other, T cosine, T sine, T sign) {
        return own * cosine + sign * other * sine;
      });
  }
  DISTOP_UNREACHABLE();
}

}  // namespace distop
