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

Multilinear mul(const Problem& problem) {
  const Dims& a = problem.inputs[0];
  const Dims& b = problem.inputs[1];
  const Dims y = broadcast_together(a, b);
  return {.y = {{y}}, .terms = {{.a = 0, .b = 1, .axes = axes_over(y, a, b)}}};
}

// y of x, and dx of x and dy.
Definition activation(std::string name, Number (*value)(Arg x), Number (*gradient)(Arg x, Arg dy),
                      Slope slope = Slope::continuous) {
  return define(std::move(name), [=](const Problem& problem) {
    const auto forward = [=](int, const Inputs& inputs, Row&) {
      const Numbers& x = inputs[0];
      return tabulate(x.size(), [&](std::size_t i) { return value(x[i]); });
    };
    const auto backward = [=](int, const Inputs& inputs, const Inputs& dy, Row&) {
      const Numbers& x = inputs[0];
      return tabulate(x.size(), [&](std::size_t i) { return gradient(x[i], dy[0][i]); });
    };
    const RowFormula::Tensor x = RowFormula::like(problem.inputs[0]);
    return RowFormula{.inputs = {x},
                      .outputs = {x},
                      .forward = forward,
                      .backward = backward,
                      .has_jumps = slope == Slope::jumps};
  });
}

Number normal_cdf(Arg x) { return 0.5 * (1 + erf(x / std::numbers::sqrt2)); }
Number x_times_density(Arg x) { return x * exp(x * x / -2) / sqrt(Number(2 * std::numbers::pi)); }

Number tanh_of_cubic(Arg x) {
  return tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}

Definition approximate_gelu() {
  const auto gradient = [](Arg x, Arg dy) {
    const Number t = tanh_of_cubic(x);
    const Number inner = std::sqrt(2 / std::numbers::pi) * (1 + 3 * 0.044715 * x * x);
    return dy * 0.5 * (1 + t + x * (1 - t * t) * inner);
  };
  return activation(
      "gelu_tanh", [](Arg x) { return 0.5 * x * (1 + tanh_of_cubic(x)); }, gradient);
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
                 [](Arg x) { return x.value <= 0 ? Number(0) : x; },
                 [](Arg x, Arg dy) { return x.value <= 0 ? Number(0) : dy; }, Slope::jumps),
      activation("gelu",
                 [](Arg x) { return x * normal_cdf(x); },
                 [](Arg x, Arg dy) { return dy * (normal_cdf(x) + x_times_density(x)); })
          .mistaken_for(approximate_gelu(),
                        "It is what gelu's tanh approximation gives. The op is the erf form."),
      activation("tanh",
                 [](Arg x) { return tanh(x); },
                 [](Arg x, Arg dy) { return dy * (1 - tanh(x) * tanh(x)); }),
  };
  // clang-format on
}

}  // namespace distop::reference
