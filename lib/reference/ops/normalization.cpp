#include "reference/ops/families.hpp"
#include "reference/ops/rows.hpp"
#include "reference/ops/shapes.hpp"

namespace distop::reference {
namespace {

Numbers softmax_of(const Numbers& x, Row& row) {
  const double largest = largest_of(x, row);
  Numbers weights = weights_of(x, largest, row);
  if (largest == HUGE_VAL) weights.assign(weights.size(), NAN);
  return weights;
}

RowFormula softmax(const Problem& problem) {
  const RowFormula::Tensor x = RowFormula::like(problem.inputs[0]);
  const auto forward = [](int, const Inputs& inputs, Row& row) {
    return softmax_of(inputs[0], row);
  };
  const auto backward = [](int, const Inputs& inputs, const Inputs& dy, Row& row) {
    const Numbers y = softmax_of(inputs[0], row);
    const Number dot = row.sum(products(y, dy[0]));
    return tabulate(y.size(), [&](std::size_t i) { return y[i] * (dy[0][i] - dot); });
  };
  const Dims within{from_front(problem.params["axis"].integer(), x.dims.size())};
  return {
      .within = within, .inputs = {x}, .outputs = {x}, .forward = forward, .backward = backward};
}

// The inputs are x, then w and b if `affine`, then the mean and the variance if `frozen`.
struct Normalization {
  static constexpr int w = 1;
  static constexpr int b = 2;
  static constexpr int running_mean = 1;  // these two among the outputs
  static constexpr int running_variance = 2;

  bool affine;
  bool frozen = false;
  double eps;
  double momentum = 0;

  struct Normalized {
    Number mean;
    Number variance;
    Number deviation;
    Numbers values;
  };

  Normalized normalize(const Inputs& inputs, Row& row) const {
    const Numbers& x = inputs[0];
    if (frozen && x.empty()) return {};
    Normalized made;
    made.mean = frozen ? inputs[inputs.size() - 2][0].value : row.sum(x) / row.length();
    if (row.is_swept()) return {};
    const Numbers centered = tabulate(x.size(), [&](std::size_t i) { return x[i] - made.mean; });
    made.variance =
        frozen ? inputs.back()[0].value : row.sum(products(centered, centered)) / row.length();
    if (row.is_swept()) return {};
    made.deviation = sqrt(made.variance + eps);
    made.values = tabulate(x.size(), [&](std::size_t i) {
      // Kernels also write this as x * scale - mean * scale, which rounds each of the two.
      Number scaled = centered[i] / made.deviation;
      scaled.rounding.error += 2 * std::abs(made.mean.value) / made.deviation.value;
      return scaled;
    });
    return made;
  }

  Numbers forward(int output, const Inputs& inputs, Row& row) const {
    Normalized made = normalize(inputs, row);
    const double n = row.length();
    if (output == running_mean) return {momentum * made.mean};
    if (output == running_variance)
      return {Number(1) - momentum + momentum * made.variance * n / (n - 1)};
    if (!affine) return std::move(made.values);
    for (std::size_t i = 0; i < made.values.size(); ++i)
      made.values[i] = made.values[i] * inputs[w][i] + inputs[b][i];
    return std::move(made.values);
  }

  Numbers backward(int input, const Inputs& inputs, const Numbers& dy, Row& row) const {
    if (input == b) return dy;
    const Normalized made = normalize(inputs, row);
    if (row.is_swept()) return {};
    if (input == w) return products(dy, made.values);
    const Numbers g = affine ? products(dy, inputs[w]) : dy;
    if (frozen) return tabulate(g.size(), [&](std::size_t i) { return g[i] / made.deviation; });
    const Number shift = row.sum(g) / row.length();
    const Number slope = row.sum(products(g, made.values)) / row.length();
    if (row.is_swept()) return {};
    return tabulate(g.size(), [&](std::size_t i) {
      return (g[i] - shift - made.values[i] * slope) / made.deviation;
    });
  }
};

// A row spans the dimensions `within`, and all inputs but x lie along `weights`.
RowFormula normalized(const Problem& problem, const Normalization& norm, const Dims& within,
                      const Dims& weights) {
  const auto forward = [norm](int output, const Inputs& inputs, Row& row) {
    return norm.forward(output, inputs, row);
  };
  const auto backward = [norm](int input, const Inputs& inputs, const Inputs& dy, Row& row) {
    return norm.backward(input, inputs, dy[0], row);
  };
  const RowFormula::Tensor x = RowFormula::like(problem.inputs[0]);
  RowFormula formula{
      .within = within, .inputs = {x}, .outputs = {x}, .forward = forward, .backward = backward};
  formula.inputs.resize(problem.inputs.size(), {.dims = weights, .summed = true});
  return formula;
}

RowFormula layer_norm(const Problem& problem) {
  const Params& params = problem.params;
  const Dims all = RowFormula::like(problem.inputs[0]).dims;
  const Dims last = all.from(from_front(params["begin_norm_axis"].integer(), all.size()));
  const Normalization norm{.affine = params["affine"].flag(), .eps = params["eps"].real()};
  return normalized(problem, norm, last, last);
}

RowFormula batch_norm(const Problem& problem) {
  const Params& params = problem.params;
  const Dims channels{1};
  const Dims others = joined({0}, RowFormula::like(problem.inputs[0]).dims.from(2));
  const Normalization norm{.affine = params["affine"].flag(),
                           .frozen = !params["training"].flag(),
                           .eps = params["eps"].real(),
                           .momentum = params.has("momentum") ? params["momentum"].real() : 0};
  RowFormula formula = normalized(problem, norm, others, channels);
  if (params.has("momentum") && !norm.frozen)
    formula.outputs.resize(3, {.dims = channels, .has_gradient = false});
  return formula;
}

}  // namespace

Family normalization_ops() {
  return {define("softmax", softmax), define("layer_norm", layer_norm),
          define("batch_norm", batch_norm)};
}

}  // namespace distop::reference
