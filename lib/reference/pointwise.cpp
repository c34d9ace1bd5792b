#include <map>

#include "reference/definitions.hpp"

// Activations and losses.
namespace distop::reference {
namespace {

// A function of x, and of a constant target t, with its derivative by x.
struct Curve {
  Number (*value)(const Number& x, double t);
  Number (*slope)(const Number& x, double t);
};

Number normal_cdf(const Number& x) { return 0.5 * (1 + erf(x / std::numbers::sqrt2)); }
Number sigmoid(const Number& x) { return 1 / (1 + exp(-x)); }

Number bce_slope(const Number& x, double t) {
  const Number product = (1 - x) * x;
  return (x - t) / (product.value > double{1e-12F} ? product : Number(1e-12F));
}

// PyTorch clamps the logarithms and the slope's divisor at different places. Next to 0 and 1 the
// slope that it defines is therefore taken as the derivative.
Number bce(const Number& x, double t) {
  const auto clamped = [](const Number& value) {
    return value.value < -100 ? Number(-100) : value;
  };
  Number loss = (t - Number(1)) * clamped(log1p(-x)) - t * clamped(log(x));
  if ((1 - x.value) * x.value <= double{1e-12F}) loss.slope = bce_slope(x, t).value * x.slope;
  return loss;
}

const Curve& curve_of(const std::string& op) {
  using X = const Number&;
  static const std::map<std::string, Curve> curves = {
      {"relu",
       {[](X x, double) { return x.value <= 0 ? Number(0) : x; },
        [](X x, double) { return Number(x.value <= 0 ? 0 : 1); }}},
      {"gelu",
       {[](X x, double) { return x * normal_cdf(x); },
        [](X x, double) {
          return normal_cdf(x) + x * exp(x * x / -2) / sqrt(Number(2 * std::numbers::pi));
        }}},
      {"tanh",
       {[](X x, double) { return tanh(x); }, [](X x, double) { return 1 - tanh(x) * tanh(x); }}},
      {"l1_loss",
       {[](X x, double t) { return x.value == t ? Number(0) : (x.value < t ? t - x : x - t); },
        [](X x, double t) { return Number((x.value > t ? 1 : 0) - (x.value < t ? 1 : 0)); }}},
      {"mse_loss",
       {[](X x, double t) { return (x - t) * (x - t); },
        [](X x, double t) { return 2 * (x - t); }}},
      {"poisson_nll_loss",
       {[](X x, double t) { return exp(x) - t * x; }, [](X x, double t) { return exp(x) - t; }}},
      {"bce_loss", {bce, bce_slope}},
      {"bce_with_logits_loss",
       {[](X x, double t) {
          return (Number(1) - t) * x + (x.value < 0 ? log1p(exp(x)) - x : log1p(exp(-x)));
        },
        [](X x, double t) { return sigmoid(x) - t; }}},
      {"kl_div_loss",
       {[](X x, double t) { return (t == 0 ? Number(0) : t * log(Number(t))) - t * x; },
        [](X, double t) { return Number(-t); }}}};
  return curves.at(op);
}

}  // namespace

Smooth activation(const Problem& problem) {
  const Curve curve = curve_of(problem.op);
  const bool gates = problem.op == "relu";
  const auto forward = [=](int, const Smooth::Inputs& inputs, Row&) {
    const Numbers& x = inputs[0];
    return tabulate(x.size(), [&](std::size_t i) { return curve.value(x[i], 0); });
  };
  const auto backward = [=](int, const Smooth::Inputs& inputs, const Numbers& dy, Row&) {
    return tabulate(dy.size(), [&](std::size_t i) {
      const Number slope = curve.slope(inputs[0][i], 0);
      // A relu passes its gradient on or stops it, and rounds nothing.
      if (gates) return slope.value == 0 ? slope : dy[i];
      return dy[i] * slope;
    });
  };
  const Smooth::Tensor x = Smooth::like(problem.inputs[0]);
  return {std::nullopt, {x}, {x}, forward, backward};
}

Smooth loss(const Problem& problem) {
  const Curve curve = curve_of(problem.op);
  const Dims& shape = problem.inputs[0];
  const std::string& reduction = problem.params["reduction"].word;
  double divisor = reduction == "mean" ? static_cast<double>(volume(shape)) : 1;
  if (reduction == "batchmean" && !shape.empty()) divisor = static_cast<double>(shape[0]);
  const auto forward = [=](int, const Smooth::Inputs& inputs, Row&) {
    return tabulate(inputs[0].size(),
                    [&](std::size_t i) { return curve.value(inputs[0][i], inputs[1][i].value); });
  };
  const auto backward = [=](int, const Smooth::Inputs& inputs, const Numbers& dy, Row&) {
    return tabulate(dy.size(), [&](std::size_t i) {
      return curve.slope(inputs[0][i], inputs[1][i].value) * dy[i] / divisor;
    });
  };
  const Smooth::Tensor x = Smooth::like(shape);
  const Smooth::Tensor y = reduction == "none" ? x : Smooth::Tensor{{}, true, divisor};
  return {std::nullopt, {x, x}, {y}, forward, backward};
}

}  // namespace distop::reference
