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
  const bool is_all = params.takes("reduce_all") && params["reduce_all"].flag();
  const int listed = params.has("axis") && !is_all ? params["axis"].count() : 0;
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
    const NumberRow& x = inputs[0];
    const Extreme best = row.extreme(x, sign);
    return tabulate(x.size(), [&](Index i) { return best.gradient(x[i], sign, dy[0][i]); });
  };
  return formula;
}

RowFormula logsumexp_of_rows(const Problem& problem) {
  RowFormula formula = reducing_rows(problem);
  formula.forward = [](int, const Inputs& inputs, Row& row) {
    const NumberRow& x = inputs[0];
    Number y = logsumexp(x, largest_of(x, row), row).total();
    // The parts that matter lie within log(count) of the whole.
    y.rounding.spread = std::abs(y.value) + std::log1p(row.length());
    return Numbers{y};
  };
  formula.backward = [](int, const Inputs& inputs, const Inputs& dy, Row& row) {
    const NumberRow& x = inputs[0];
    const Number y = logsumexp(x, largest_of(x, row), row).total();
    return weights_of(x, y, row) * dy[0];
  };
  return formula;
}

double sign_of(const Number& x) { return (x.value > 0 ? 1 : 0) - (x.value < 0 ? 1 : 0); }

NumberRow sizes_of(const NumberRow& x) {
  return tabulate(x.size(), [&](Index i) {
    if (x[i].value == 0) return Number(0);
    return x[i].value < 0 ? -x[i] : x[i];
  });
}

Number norm_of_row(const NumberRow& x, double p, Row& row) {
  if (p == 2) return sqrt(row.sum(x * x));
  return p == 1 ? row.sum(sizes_of(x)) : row.extreme(sizes_of(x), 1).value(1);
}

RowFormula vector_norm(const Problem& problem) {
  const double p = problem.params["p"].real();
  RowFormula formula = reducing_rows(problem);
  formula.has_jumps = p != 2;
  formula.forward = [=](int, const Inputs& inputs, Row& row) {
    return Numbers{norm_of_row(inputs[0], p, row)};
  };
  formula.backward = [=](int, const Inputs& inputs, const Inputs& dy, Row& row) -> NumberRow {
    const NumberRow& x = inputs[0];
    if (p == 1) return tabulate(x.size(), [&](Index i) { return sign_of(x[i]) * dy[0][i]; });
    if (p == 2) {
      const Number norm = norm_of_row(x, p, row);
      return norm.value == 0 ? NumberRow::zeros(x.size()) : dy[0] * (x / norm);
    }
    const NumberRow sizes = sizes_of(x);
    const Extreme best = row.extreme(sizes, 1);
    // Only a NaN equals a norm of NaN, and that has no sign.
    if (std::isnan(best.value(1).value)) return 0 * dy[0];
    return tabulate(x.size(),
                    [&](Index i) { return sign_of(x[i]) * best.gradient(sizes[i], 1, dy[0][i]); });
  };
  return formula;
}

// Of equal maxima the first, or with a sign of 1 the last.
RowFormula argmax(const Problem& problem, double sign) {
  RowFormula formula = reducing_rows(problem);
  formula.needs_indices = true;
  formula.forward = [=](int, const Inputs& inputs, Row& row) {
    const NumberRow& x = inputs[0];
    const double largest = largest_of(x, row);
    const NumberRow places = tabulate(x.size(), [&](Index i) {
      return x[i].value == largest || std::isnan(x[i].value) ? inputs[1][i].value
                                                             : -sign * HUGE_VAL;
    });
    return Numbers{row.extreme(places, sign).value(sign).value};
  };
  return formula;
}

}  // namespace

Family reduction_ops() {
  return {define("sum", sum),
          define("mean", mean),
          define("max", [](const Problem& problem) { return extreme(problem, 1); }),
          define("min", [](const Problem& problem) { return extreme(problem, -1); }),
          define("logsumexp", logsumexp_of_rows),
          define("vector_norm", vector_norm),
          define("argmax", [](const Problem& problem) { return argmax(problem, -1); })
              .mistaken_for(
                  define("argmax", [](const Problem& problem) { return argmax(problem, 1); }),
                  "It is the last of equal maxima. A tie goes to the first in the whole tensor.")};
}

}  // namespace distop::reference
