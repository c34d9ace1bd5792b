#include "reference/ops/families.hpp"
#include "reference/ops/rows.hpp"
#include "reference/ops/shapes.hpp"

namespace distop::reference {
namespace {

struct Reduced {
  Dims gone;   // the dimensions that are reduced
  Dims shape;  // of the result
  Dims dims;   // the dimension of the input that each of the result's follows, or none
};

Reduced reduced_shape(const Params& params, const Dims& shape) {
  const int listed =
      params.has("axis") && !params["reduce_all"].flag() ? params["axis"].count() : 0;
  Reduced reduced;
  for (int d = 0; d < shape.size(); ++d) {
    bool goes = listed == 0;
    for (int i = 0; i < listed; ++i)
      goes |= from_front(params["axis"].integer(i), shape.size()) == d;
    if (goes) reduced.gone.push_back(d);
    if (goes && !params["keep_dim"].flag()) continue;
    reduced.shape.push_back(goes ? 1 : shape[d]);
    reduced.dims.push_back(goes ? none : d);
  }
  return reduced;
}

Multilinear sum(const Problem& problem) {
  const Dims& x = problem.inputs[0];
  const Reduced reduced = reduced_shape(problem.params, x);
  Term term;
  for (int d = 0; d < x.size(); ++d) term.axes.push_back(along(x[d], {none, d, none}));
  for (int d = 0; d < reduced.dims.size(); ++d) {
    if (reduced.dims[d] != none) term.axes[reduced.dims[d]].dims[0] = d;
  }
  return {.y = {{reduced.shape}}, .terms = {term}};
}

Multilinear mean(const Problem& problem) {
  const Dims& x = problem.inputs[0];
  Multilinear definition = sum(problem);
  if (volume(x) > 0) {
    definition.terms[0].weight =
        static_cast<double>(volume(definition.y.shapes[0])) / static_cast<double>(volume(x));
  }
  return definition;
}

// One value for each row of the reduced dimensions. Its formulas are still to be written.
RowFormula reducing_rows(const Problem& problem) {
  const Reduced reduced = reduced_shape(problem.params, problem.inputs[0]);
  return {.within = reduced.gone,
          .inputs = {RowFormula::like(problem.inputs[0])},
          .outputs = {{.dims = reduced.dims}},
          .forward = {},
          .backward = {}};
}

// The maximum, or with a sign of -1 the minimum.
RowFormula extreme(const Problem& problem, double sign) {
  RowFormula formula = reducing_rows(problem);
  formula.has_jumps = true;
  formula.forward = [=](int, const Inputs& inputs, Row& row) {
    return Numbers{row.extreme(inputs[0], sign).value(sign)};
  };
  formula.backward = [=](int, const Inputs& inputs, const Inputs& dy, Row& row) {
    const Numbers& x = inputs[0];
    const Extreme best = row.extreme(x, sign);
    return tabulate(x.size(), [&](std::size_t i) { return best.gradient(x[i], sign, dy[0][i]); });
  };
  return formula;
}

RowFormula logsumexp_of_rows(const Problem& problem) {
  RowFormula formula = reducing_rows(problem);
  formula.forward = [](int, const Inputs& inputs, Row& row) {
    const Numbers& x = inputs[0];
    Number y = logsumexp(x, largest_of(x, row), row).total();
    // The parts that matter lie within log(count) of the whole.
    y.rounding.spread = std::abs(y.value) + std::log1p(row.length());
    return Numbers{y};
  };
  formula.backward = [](int, const Inputs& inputs, const Inputs& dy, Row& row) {
    const Numbers& x = inputs[0];
    const Number y = logsumexp(x, largest_of(x, row), row).total();
    return products(weights_of(x, y, row), dy[0]);
  };
  return formula;
}

}  // namespace

Family reduction_ops() {
  return {define("sum", sum), define("mean", mean),
          define("max", [](const Problem& problem) { return extreme(problem, 1); }),
          define("min", [](const Problem& problem) { return extreme(problem, -1); }),
          define("logsumexp", logsumexp_of_rows)};
}

}  // namespace distop::reference
