#include "reference/ops/families.hpp"

namespace distop::reference {
namespace {

// Autograd takes dy back along each term of a loss, and rounds before it adds them.
Number by_terms(Number slope, double first, double second) {
  add_roundings(slope, std::hypot(first, second));
  return slope;
}

Number bce_slope(const Number& x, double t) {
  const Number product = (1 - x) * x;
  if (!(product.value > double{1e-12F})) return (x - t) / 1e-12F;
  return by_terms((x - t) / product, t / x.value, (1 - t) / (1 - x.value));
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

// One element's loss and its derivative by x, for a constant target t. `gain` is what autograd
// multiplies by after it has stored dy over the count, which float16 may hold with few digits.
Definition loss(std::string name, Number (*value)(Arg x, double t),
                Number (*slope)(Arg x, double t), Slope kind = Slope::continuous,
                double (*gain)(double x) = nullptr) {
  return define(std::move(name), [=](const Problem& problem) {
    const Dims& shape = problem.inputs[0];
    const std::string& reduction = problem.params["reduction"].word;
    double divisor = reduction == "mean" ? static_cast<double>(volume(shape)) : 1;
    if (reduction == "batchmean" && !shape.empty()) divisor = static_cast<double>(shape[0]);
    const auto forward = [=](int, const Inputs& inputs, Row&) {
      const Numbers& x = inputs[0];
      const Numbers& target = inputs[1];
      return tabulate(x.size(), [&](std::size_t i) { return value(x[i], target[i].value); });
    };
    const auto backward = [=](int, const Inputs& inputs, const Inputs& dy, Row&) {
      const Numbers& x = inputs[0];
      const Numbers& target = inputs[1];
      return tabulate(x.size(), [&](std::size_t i) {
        Number dx = slope(x[i], target[i].value) * (dy[0][i] / divisor);
        if (gain != nullptr)
          add_roundings(dx, gain(x[i].value) * Computing::precision().least_normal);
        return dx;
      });
    };
    const RowFormula::Tensor x = RowFormula::like(shape);
    const RowFormula::Tensor total{.dims = {}, .summed = true};
    RowFormula formula{.inputs = {x, x},
                       .outputs = {reduction == "none" ? x : total},
                       .forward = forward,
                       .backward = backward,
                       .has_jumps = kind == Slope::jumps};
    if (divisor != 1) formula.divisor = [divisor](const Query&) { return Number(divisor); };
    return formula;
  });
}

Number distance(Arg x, double t) {
  if (x.value - t == 0) return 0;  // Not `==`: two infinities are NaN apart.
  return x.value < t ? t - x : x - t;
}

Number bce_with_logits(Arg x, double t) {
  return (Number(1) - t) * x + (x.value < 0 ? log1p(exp(x)) - x : log1p(exp(-x)));
}

}  // namespace

Family loss_ops() {
  // clang-format off
  return {
      loss("l1_loss", distance,
           [](Arg x, double t) { return Number((x.value > t ? 1 : 0) - (x.value < t ? 1 : 0)); },
           Slope::jumps),
      loss("mse_loss",
           [](Arg x, double t) { return (x - t) * (x - t); },
           [](Arg x, double t) { return 2 * (x - t); }),
      loss("poisson_nll_loss",
           [](Arg x, double t) { return exp(x) - t * x; },
           [](Arg x, double t) { return by_terms(exp(x) - t, std::exp(x.value), t); }),
      loss("bce_loss", bce, bce_slope, Slope::continuous,
           [](double x) { return std::hypot(1 / x, 1 / (1 - x)); }),
      loss("bce_with_logits_loss", bce_with_logits,
           [](Arg x, double t) { return by_terms(sigmoid(x) - t, 1, t); }),
      loss("kl_div_loss",
           [](Arg x, double t) { return (t == 0 ? Number(0) : t * log(Number(t))) - t * x; },
           [](Arg, double t) { return Number(-t); }),
  };
  // clang-format on
}

}  // namespace distop::reference
