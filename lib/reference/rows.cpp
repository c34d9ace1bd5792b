#include "reference/definitions.hpp"

// Ops that look at a whole row at once.
namespace distop::reference {
namespace {

Number logsumexp(const Numbers& row) {
  const double largest = extreme(row, 1).value;
  const double shift = std::isfinite(largest) ? largest : 0;
  return log(statistic(tabulate(row.size(), [&](std::size_t i) { return exp(row[i] - shift); }))) +
         shift;
}

Numbers weights_of(const Numbers& row) {
  const Number normalizer = logsumexp(row);
  return tabulate(row.size(), [&](std::size_t i) { return exp(row[i] - normalizer); });
}

Numbers softmax_of(const Numbers& row) {
  return extreme(row, 1).value == HUGE_VAL ? Numbers(row.size(), NAN) : weights_of(row);
}

Numbers products(const Numbers& a, const Numbers& b) {
  return tabulate(a.size(), [&](std::size_t i) { return a[i] * b[i]; });
}

struct Normalization {
  Rows rows;     // each has its own mean and variance
  Rows sharers;  // the elements of x that each element of w scales
  std::vector<Index> w_of;
  bool affine;
  bool frozen;
  double eps;
  std::optional<double> momentum;

  struct Row {
    Number mean;
    Number variance;
    Number deviation;
    Numbers normalized;
  };

  Row normalize(const std::vector<Numbers>& inputs, std::size_t r) const {
    const Numbers x = pick(inputs[0], rows[r]);
    const auto n = static_cast<double>(x.size());
    Row row;
    row.mean = frozen ? inputs[inputs.size() - 2][r].value : statistic(x) / n;
    const Numbers centered = tabulate(x.size(), [&](std::size_t i) { return x[i] - row.mean; });
    row.variance = frozen ? inputs.back()[r].value : statistic(products(centered, centered)) / n;
    row.deviation = sqrt(row.variance + eps);
    row.normalized = tabulate(x.size(), [&](std::size_t i) {
      // Kernels also write this as x * scale - mean * scale, which rounds each of the two.
      Number scaled = centered[i] / row.deviation;
      scaled.doubt.error += 2 * std::abs(row.mean.value) / row.deviation.value;
      return scaled;
    });
    return row;
  }

  std::vector<Numbers> forward(const std::vector<Numbers>& inputs) const {
    std::vector<Numbers> outputs(momentum ? 3 : 1);
    Numbers& y = outputs[0] = inputs[0];
    for (std::size_t r = 0; r < rows.size(); ++r) {
      const Row row = normalize(inputs, r);
      put(y, rows[r], row.normalized);
      if (!momentum) continue;
      const auto n = static_cast<double>(rows[r].size());
      outputs[1].push_back(*momentum * row.mean);
      outputs[2].push_back(Number(1) - *momentum + *momentum * row.variance * n / (n - 1));
    }
    for (std::size_t i = 0; affine && i < y.size(); ++i) {
      y[i] = y[i] * inputs[1][w_of[i]] + inputs[2][w_of[i]];
    }
    return outputs;
  }

  std::vector<Numbers> backward(const std::vector<Numbers>& inputs, const Numbers& dy) const {
    std::vector<Numbers> gradients(affine ? 3 : 1);
    gradients[0] = dy;
    Numbers normalized = dy;
    for (std::size_t r = 0; r < rows.size(); ++r) {
      const Row row = normalize(inputs, r);
      put(normalized, rows[r], row.normalized);
      const Numbers g = tabulate(rows[r].size(), [&](std::size_t i) {
        return affine ? dy[rows[r][i]] * inputs[1][w_of[rows[r][i]]] : dy[rows[r][i]];
      });
      const auto n = static_cast<double>(g.size());
      const Number shift = statistic(g) / n;
      const Number slope = statistic(products(g, row.normalized)) / n;
      put(gradients[0], rows[r], tabulate(g.size(), [&](std::size_t i) {
            return (frozen ? g[i] : g[i] - shift - row.normalized[i] * slope) / row.deviation;
          }));
    }
    for (std::size_t j = 0; affine && j < sharers.size(); ++j) {
      gradients[1].push_back(total(products(pick(dy, sharers[j]), pick(normalized, sharers[j]))));
      gradients[2].push_back(total(pick(dy, sharers[j])));
    }
    return gradients;
  }
};

}  // namespace

Smooth::Definition extreme_or_logsumexp(const Problem& problem) {
  const Reduced reduced = reduced_shape(problem.params, problem.inputs[0]->shape);
  const Rows rows = rows_of(problem.inputs[0]->shape, reduced.kept);
  const bool soft = problem.op == "logsumexp";
  const double sign = problem.op == "min" ? -1 : 1;
  const auto forward = [=](const std::vector<Numbers>& inputs) {
    return std::vector<Numbers>{tabulate(rows.size(), [&](std::size_t r) {
      if (!soft) return extreme(pick(inputs[0], rows[r]), sign);
      // The parts that matter lie within log(count) of the whole.
      Number y = logsumexp(pick(inputs[0], rows[r]));
      y.doubt.spread = std::abs(y.value) + std::log1p(static_cast<double>(rows[r].size()));
      return y;
    })};
  };
  const auto backward = [=](const std::vector<Numbers>& inputs, const Numbers& dy) {
    Numbers dx = inputs[0];
    for (std::size_t r = 0; r < rows.size(); ++r) {
      const Numbers x = pick(inputs[0], rows[r]);
      put(dx, rows[r],
          soft ? products(weights_of(x), Numbers(x.size(), dy[r]))
               : extreme_gradient(x, sign, dy[r]));
    }
    return std::vector<Numbers>{dx};
  };
  return {{reduced.shape}, forward, backward};
}

Smooth::Definition softmax(const Problem& problem) {
  const Dims& shape = problem.inputs[0]->shape;
  Dims kept = shape;
  kept[from_front(problem.params["axis"].integer(), shape.size())] = 1;
  const Rows rows = rows_of(shape, kept);
  const auto forward = [=](const std::vector<Numbers>& inputs) {
    Numbers y = inputs[0];
    for (const Row& row : rows) put(y, row, softmax_of(pick(inputs[0], row)));
    return std::vector<Numbers>{y};
  };
  const auto backward = [=](const std::vector<Numbers>& inputs, const Numbers& dy) {
    Numbers dx = dy;
    for (const Row& row : rows) {
      const Numbers y = softmax_of(pick(inputs[0], row));
      const Number dot = statistic(products(y, pick(dy, row)));
      put(dx, row, tabulate(row.size(), [&](std::size_t i) { return y[i] * (dy[row[i]] - dot); }));
    }
    return std::vector<Numbers>{dx};
  };
  return {{shape}, forward, backward};
}

Smooth::Definition normalization(const Problem& problem) {
  const Params& params = problem.params;
  const Dims& shape = problem.inputs[0]->shape;
  const bool per_channel = problem.op == "batch_norm";
  Dims kept = shape;
  Dims w_shape = shape;
  for (int d = 0; d < shape.size(); ++d) {
    const bool in_w =
        per_channel ? d == 1 : d >= from_front(params["begin_norm_axis"].integer(), shape.size());
    if (!in_w) w_shape[d] = 1;
    if (in_w != per_channel) kept[d] = 1;
  }
  const auto norm =
      std::make_shared<Normalization>(Normalization{rows_of(shape, kept),
                                                    rows_of(shape, w_shape),
                                                    std::vector<Index>(volume(shape)),
                                                    params["affine"].flag(),
                                                    per_channel && !params["training"].flag(),
                                                    params["eps"].real(),
                                                    {}});
  for (Index j = 0; j < std::ssize(norm->sharers); ++j) {
    for (const Index i : norm->sharers[j]) norm->w_of[i] = j;
  }
  if (params.has("momentum") && !norm->frozen) norm->momentum = params["momentum"].real();
  const Dims channels{std::ssize(norm->rows)};
  return {{shape, channels, channels},
          [norm](const std::vector<Numbers>& inputs) { return norm->forward(inputs); },
          [norm](const std::vector<Numbers>& inputs, const Numbers& dy) {
            return norm->backward(inputs, dy);
          }};
}

}  // namespace distop::reference
