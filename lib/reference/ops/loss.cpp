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

// A formula of one element's x and target, for each.
NumberRow each(Arg x, Arg t, Number (*formula)(const Number& x, double t)) {
  return tabulate(x.size(), [&](Index i) { return formula(x[i], t.value(i)); });
}

// The targets as constants.
NumberRow targets_of(const Inputs& inputs) {
  NumberRow targets = inputs[1];
  targets.amend_if_foreign([](Index, Number& t) { t = t.value; });
  return targets;
}

// Each element's loss and its derivative by x, for the targets t. `gain` is what autograd
// multiplies by after it has stored dy over the count, which float16 may hold with few digits.
Definition loss(std::string name, NumberRow (*value)(Arg x, Arg t),
                NumberRow (*slope)(Arg x, Arg t), Slope kind = Slope::continuous,
                double (*gain)(double x) = nullptr) {
  return define(std::move(name), [=](const Problem& problem) {
    const Dims& shape = problem.inputs[0];
    const std::string& reduction = problem.params["reduction"].word;
    double divisor = reduction == "mean" ? static_cast<double>(volume(shape)) : 1;
    if (reduction == "batchmean" && !shape.empty()) divisor = static_cast<double>(shape[0]);
    const auto forward = [=](int, const Inputs& inputs, Row&) {
      return value(inputs[0], targets_of(inputs));
    };
    const auto backward = [=](int, const Inputs& inputs, const Inputs& dy, Row&) {
      const NumberRow& x = inputs[0];
      NumberRow dx = slope(x, targets_of(inputs)) * (dy[0] / divisor);
      dx.amend_if_foreign([&](Index i, Number& own) {
        if (gain != nullptr)
          add_roundings(own, gain(x.value(i)) * Computing::precision().least_normal);
      });
      return dx;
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

Number distance(const Number& x, double t) {
  if (x.value - t == 0) return 0;  // Not `==`: two infinities are NaN apart.
  return x.value < t ? t - x : x - t;
}

Number distance_slope(const Number& x, double t) {
  return (x.value > t ? 1 : 0) - (x.value < t ? 1 : 0);
}

NumberRow poisson_slope(Arg x, Arg t) {
  NumberRow slope = exp(x) - t;
  slope.amend_if_foreign(
      [&](Index i, Number& own) { own = by_terms(own, std::exp(x.value(i)), t.value(i)); });
  return slope;
}

NumberRow bce_with_logits(Arg x, Arg t) {
  const Mask is_negative = mask_of(x.size(), [&](Index i) { return x.value(i) < 0; });
  const NumberRow rest = log1p(exp(choose(is_negative, x, -x)));
  return (1 - t) * x + choose(is_negative, rest - x, rest);
}

NumberRow bce_with_logits_slope(Arg x, Arg t) {
  NumberRow slope = sigmoid(x) - t;
  slope.amend_if_foreign([&](Index i, Number& own) { own = by_terms(own, 1, t.value(i)); });
  return slope;
}

NumberRow kl_div(Arg x, Arg t) {
  const Mask is_zero = mask_of(t.size(), [&](Index i) { return t.value(i) == 0; });
  return choose(is_zero, 0, t * log(t)) - t * x;
}

}  // namespace

Family loss_ops() {
  // clang-format off
  return {
      loss("l1_loss",
           [](Arg x, Arg t) { return each(x, t, distance); },
           [](Arg x, Arg t) { return each(x, t, distance_slope); }, Slope::jumps),
      loss("mse_loss",
           [](Arg x, Arg t) { return (x - t) * (x - t); },
           [](Arg x, Arg t) { return 2 * (x - t); }),
      loss("poisson_nll_loss", [](Arg x, Arg t) { return exp(x) - t * x; }, poisson_slope),
      loss("bce_loss",
           [](Arg x, Arg t) { return each(x, t, bce); },
           [](Arg x, Arg t) { return each(x, t, bce_slope); }, Slope::continuous,
           [](double x) { return std::hypot(1 / x, 1 / (1 - x)); }),
      loss("bce_with_logits_loss", bce_with_logits, bce_with_logits_slope),
      loss("kl_div_loss", kl_div, [](Arg, Arg t) { return -t; }),
  };
  // clang-format on
}

}  // namespace distop::reference
