#include "reference/definitions.hpp"

// Ops that look at a whole row at once.
namespace distop::reference {
namespace {

using Inputs = Smooth::Inputs;

Number logsumexp(const Numbers& x, double largest, Row& row) {
  if (row.is_swept()) return {};
  const double shift = std::isfinite(largest) ? largest : 0;
  return log(row.sum(tabulate(x.size(), [&](std::size_t i) { return exp(x[i] - shift); }))) + shift;
}

double largest_of(const Numbers& x, Row& row) { return row.extreme(x, 1).value(1).value; }

Numbers weights_of(const Numbers& x, double largest, Row& row) {
  const Number normalizer = logsumexp(x, largest, row);
  if (row.is_swept()) return {};
  return tabulate(x.size(), [&](std::size_t i) { return exp(x[i] - normalizer); });
}

Numbers softmax_of(const Numbers& x, Row& row) {
  const double largest = largest_of(x, row);
  Numbers weights = weights_of(x, largest, row);
  if (largest == HUGE_VAL) weights.assign(weights.size(), NAN);
  return weights;
}

Numbers products(const Numbers& a, const Numbers& b) {
  return tabulate(a.size(), [&](std::size_t i) { return a[i] * b[i]; });
}

struct Normalization {
  bool affine;
  bool frozen;
  double eps;
  double momentum;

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
      scaled.doubt.error += 2 * std::abs(made.mean.value) / made.deviation.value;
      return scaled;
    });
    return made;
  }

  Numbers forward(int output, const Inputs& inputs, Row& row) const {
    Normalized made = normalize(inputs, row);
    const double n = row.length();
    if (output == 1) return {momentum * made.mean};
    if (output == 2) return {Number(1) - momentum + momentum * made.variance * n / (n - 1)};
    for (std::size_t i = 0; affine && i < made.values.size(); ++i)
      made.values[i] = made.values[i] * inputs[1][i] + inputs[2][i];
    return std::move(made.values);
  }

  Numbers backward(int input, const Inputs& inputs, const Numbers& dy, Row& row) const {
    if (input == 2) return dy;
    const Normalized made = normalize(inputs, row);
    if (row.is_swept()) return {};
    if (input == 1) return products(dy, made.values);
    const Numbers g = affine ? products(dy, inputs[1]) : dy;
    if (frozen) return tabulate(g.size(), [&](std::size_t i) { return g[i] / made.deviation; });
    const Number shift = row.sum(g) / row.length();
    const Number slope = row.sum(products(g, made.values)) / row.length();
    if (row.is_swept()) return {};
    return tabulate(g.size(), [&](std::size_t i) {
      return (g[i] - shift - made.values[i] * slope) / made.deviation;
    });
  }
};

}  // namespace

Smooth extreme_or_logsumexp(const Problem& problem) {
  const Reduced reduced = reduced_shape(problem.params, problem.inputs[0]);
  const bool soft = problem.op == "logsumexp";
  const double sign = problem.op == "min" ? -1 : 1;
  const auto forward = [=](int, const Inputs& inputs, Row& row) -> Numbers {
    if (!soft) return {row.extreme(inputs[0], sign).value(sign)};
    // The parts that matter lie within log(count) of the whole.
    Number y = logsumexp(inputs[0], largest_of(inputs[0], row), row);
    y.doubt.spread = std::abs(y.value) + std::log1p(row.length());
    return {y};
  };
  const auto backward = [=](int, const Inputs& inputs, const Numbers& dy, Row& row) {
    const Numbers& x = inputs[0];
    if (soft) return products(weights_of(x, largest_of(x, row), row), dy);
    const Extreme extreme = row.extreme(x, sign);
    return tabulate(x.size(), [&](std::size_t i) { return extreme.gradient(x[i], sign, dy[i]); });
  };
  return {reduced.gone, {Smooth::like(problem.inputs[0])}, {{reduced.dims}}, forward, backward};
}

Smooth softmax(const Problem& problem) {
  const Smooth::Tensor x = Smooth::like(problem.inputs[0]);
  const auto forward = [](int, const Inputs& inputs, Row& row) {
    return softmax_of(inputs[0], row);
  };
  const auto backward = [](int, const Inputs& inputs, const Numbers& dy, Row& row) {
    const Numbers y = softmax_of(inputs[0], row);
    const Number dot = row.sum(products(y, dy));
    return tabulate(y.size(), [&](std::size_t i) { return y[i] * (dy[i] - dot); });
  };
  const Dims within{from_front(problem.params["axis"].integer(), x.dims.size())};
  return {within, {x}, {x}, forward, backward};
}

Smooth normalization(const Problem& problem) {
  const Params& params = problem.params;
  const Smooth::Tensor x = Smooth::like(problem.inputs[0]);
  const bool per_channel = problem.op == "batch_norm";
  const Dims w = per_channel
                     ? Dims{1}
                     : x.dims.from(from_front(params["begin_norm_axis"].integer(), x.dims.size()));
  const Normalization norm{params["affine"].flag(), per_channel && !params["training"].flag(),
                           params["eps"].real(),
                           params.has("momentum") ? params["momentum"].real() : 0};
  Smooth definition{per_channel ? joined({0}, x.dims.from(2)) : w,
                    {x},
                    {x},
                    [norm](int output, const Inputs& inputs, Row& row) {
                      return norm.forward(output, inputs, row);
                    },
                    [norm](int input, const Inputs& inputs, const Numbers& dy, Row& row) {
                      return norm.backward(input, inputs, dy, row);
                    }};
  definition.inputs.resize(problem.inputs.size(), {w, true});
  if (params.has("momentum") && !norm.frozen) definition.outputs.resize(3, {w});
  return definition;
}

}  // namespace distop::reference
