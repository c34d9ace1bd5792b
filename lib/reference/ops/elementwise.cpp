#include "reference/ops/families.hpp"
#include "reference/ops/shapes.hpp"

namespace distop::reference {
namespace {

Multilinear add(const Problem& problem) {
  const Dims& a = problem.inputs[0];
  const Dims& b = problem.inputs[1];
  const Dims y = broadcast_together(a, b);
  return {.y = {{y}},
          .terms = {{.a = 0, .axes = axes_over(y, a)}, {.a = 1, .axes = axes_over(y, b)}}};
}

Multilinear sub(const Problem& problem) {
  Multilinear definition = add(problem);
  definition.terms[1].weight = -1;
  return definition;
}

Multilinear scale(const Problem& problem) {
  const Dims& x = problem.inputs[0];
  return {.y = {{x}},
          .terms = {{.a = 0, .axes = axes_over(x, x), .weight = problem.params["factor"].real()}}};
}

// The tensors of a formula whose inputs broadcast. Its functions are still to be written.
RowFormula broadcasting(const Problem& problem) {
  Dims y;
  for (const Dims& shape : problem.inputs) y = broadcast_together(y, shape);
  RowFormula formula{
      .inputs = {}, .outputs = {RowFormula::like(y)}, .forward = {}, .backward = {}, .space = y};
  for (const Dims& shape : problem.inputs) {
    RowFormula::Tensor& input = formula.inputs.emplace_back();
    input.summed = shape != y;
    for (int d = y.size() - shape.size(); d < y.size(); ++d)
      input.dims.push_back(shape[input.dims.size()] == y[d] ? d : none);
  }
  return formula;
}

RowFormula quotient(const Problem& problem) {
  RowFormula formula = broadcasting(problem);
  formula.forward = [](int, const Inputs& inputs, Row&) { return inputs[0] / inputs[1]; };
  formula.backward = [](int input, const Inputs& inputs, const Inputs& dy, Row&) {
    const NumberRow& a = inputs[0];
    const NumberRow& b = inputs[1];
    return input == 0 ? dy[0] / b : -dy[0] * (a / b / b);
  };
  return formula;
}

RowFormula where(const Problem& problem) {
  RowFormula formula = broadcasting(problem);
  const auto holds = [](const Inputs& inputs) {
    return mask_of(inputs[0].size(), [&](Index i) { return inputs[0].value(i) != 0; });
  };
  formula.forward = [=](int, const Inputs& inputs, Row&) {
    return choose(holds(inputs), inputs[1], inputs[2]);
  };
  formula.backward = [=](int input, const Inputs& inputs, const Inputs& dy, Row&) {
    return input == 1 ? choose(holds(inputs), dy[0], 0) : choose(holds(inputs), 0, dy[0]);
  };
  return formula;
}

Multilinear mul(const Problem& problem) {
  const Dims& a = problem.inputs[0];
  const Dims& b = problem.inputs[1];
  const Dims y = broadcast_together(a, b);
  return {.y = {{y}}, .terms = {{.a = 0, .b = 1, .axes = axes_over(y, a, b)}}};
}

// y of x, and dx of x and dy.
Definition activation(std::string name, NumberRow (*value)(Arg x),
                      NumberRow (*gradient)(Arg x, Arg dy), Slope slope = Slope::continuous) {
  return define(std::move(name), [=](const Problem& problem) {
    const auto forward = [=](int, const Inputs& inputs, Row&) { return value(inputs[0]); };
    const auto backward = [=](int, const Inputs& inputs, const Inputs& dy, Row&) {
      NumberRow dx = gradient(inputs[0], dy[0]);
      // Whether an infinite dy gives an infinity or a NaN depends on the order of the terms.
      const auto is_open = [&](Index i) {
        return std::isinf(dy[0].value(i)) && std::isnan(dx.value(i));
      };
      const Mask open = mask_of(dx.size(), is_open);
      if (std::ranges::count(open, 1) > 0)
        dx.amend([&](Index i, Number& own) { own.may_overflow |= open[i] != 0; });
      return dx;
    };
    const RowFormula::Tensor x = RowFormula::like(problem.inputs[0]);
    return RowFormula{.inputs = {x},
                      .outputs = {x},
                      .forward = forward,
                      .backward = backward,
                      .has_jumps = slope == Slope::jumps};
  });
}

Mask is_off(Arg x) {
  return mask_of(x.size(), [&](Index i) { return x.value(i) <= 0; });
}

NumberRow square(Arg x) { return x * x; }

NumberRow sigmoid_gradient(Arg x, Arg dy) {
  const NumberRow share = sigmoid(x);
  return dy * share * (1 - share);
}

NumberRow silu_gradient(Arg x, Arg dy) {
  const NumberRow share = sigmoid(x);
  return dy * share + dy * x * share * (1 - share);
}

NumberRow normal_cdf(Arg x) { return 0.5 * (1 + erf(x / std::numbers::sqrt2)); }
NumberRow x_times_density(Arg x) {
  return x * exp(x * x / -2) / sqrt(Number(2 * std::numbers::pi));
}

NumberRow tanh_of_cubic(Arg x) {
  return tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}

Definition approximate_gelu() {
  const auto gradient = [](Arg x, Arg dy) {
    const NumberRow t = tanh_of_cubic(x);
    const NumberRow inner = std::sqrt(2 / std::numbers::pi) * (1 + 3 * 0.044715 * x * x);
    return dy * 0.5 * (1 + t + x * (1 - t * t) * inner);
  };
  return activation(
      "gelu", [](Arg x) { return 0.5 * x * (1 + tanh_of_cubic(x)); }, gradient);
}

Definition exact_gelu() {
  return activation(
      "gelu", [](Arg x) { return x * normal_cdf(x); },
      [](Arg x, Arg dy) { return dy * (normal_cdf(x) + x_times_density(x)); });
}

Definition gelu() {
  const auto in_either_form = [exact = exact_gelu().make,
                               approximate = approximate_gelu().make](const Problem& problem) {
    return problem.params["approximate"].word == "tanh" ? approximate(problem) : exact(problem);
  };
  return Definition{"gelu", in_either_form}
      .mistaken_for(approximate_gelu(),
                    "It is what gelu's tanh approximation gives. The op is the erf form.")
      .mistaken_for(exact_gelu(),
                    "It is what gelu's erf form gives. The op is the tanh approximation.");
}

// The judge allows any result the rounding to its own dtype.
Multilinear cast(const Problem& problem) {
  const Dims& x = problem.inputs[0];
  return {.y = {{x}}, .terms = {{.a = 0, .axes = axes_over(x, x)}}};
}

}  // namespace

Family elementwise_ops() {
  // clang-format off
  return {
      define("add", add),
      define("mul", mul),
      define("cast", cast),
      activation("relu",
                 [](Arg x) { return choose(is_off(x), 0, x); },
                 [](Arg x, Arg dy) { return choose(is_off(x), 0, dy); }, Slope::jumps),
      define("sub", sub),
      define("div", quotient),
      define("where", where),
      define("scale", scale),
      gelu(),
      activation("tanh",
                 [](Arg x) { return tanh(x); },
                 [](Arg x, Arg dy) { return dy * (1 - square(tanh(x))); }),
      activation("sigmoid",
                 [](Arg x) { return sigmoid(x); },
                 sigmoid_gradient),
      activation("silu",
                 [](Arg x) { return x * sigmoid(x); },
                 silu_gradient),
      activation("exp",
                 [](Arg x) { return exp(x); },
                 [](Arg x, Arg dy) { return dy * exp(x); }),
      activation("log",
                 [](Arg x) { return log(x); },
                 [](Arg x, Arg dy) { return dy / x; }),
      activation("sqrt",
                 [](Arg x) { return sqrt(x); },
                 [](Arg x, Arg dy) { return dy / (2 * sqrt(x)); }),
  };
  // clang-format on
}

}  // namespace distop::reference
