#include "reference/ops/families.hpp"
#include "reference/ops/shapes.hpp"

namespace distop::reference {
namespace {

// A factor of a matmul. A vector has only the inner dimension.
struct Matrices {
  Dims batch;
  Index inner;
  Index outer = none;

  Matrices(const Dims& shape, bool inner_first)
      : batch(shape.slice(0, shape.size() - 2)), inner(shape.size() - 1) {
    if (shape.size() > 1) outer = inner - 1;
    if (shape.size() > 1 && inner_first) std::swap(inner, outer);
  }
};

Multilinear linear(const Problem& problem) {
  const Dims& w = problem.inputs[1];
  Dims y = problem.inputs[0];
  const int last = y.size() - 1;
  y[last] = w[0];
  Term product{.a = 0, .b = 1, .axes = {}};
  for (int d = 0; d < last; ++d) product.axes.push_back(along(y[d], {d, d, none}));
  product.axes.push_back(along(w[0], {last, none, 0}));
  product.axes.push_back(along(w[1], {none, last, 1}));
  Multilinear definition{.y = {{y}}, .terms = {product}, .contracts = true};
  if (problem.inputs.size() == 3)
    definition.terms.push_back({.a = 2, .axes = axes_over(y, {w[0]})});
  return definition;
}

Multilinear matmul(const Problem& problem) {
  const Matrices a(problem.inputs[0], problem.params["transpose_a"].flag());
  const Matrices b(problem.inputs[1], !problem.params["transpose_b"].flag());
  Dims y = broadcast_together(a.batch, b.batch);
  Term term{.a = 0, .b = 1, .axes = axes_over(y, a.batch, b.batch)};
  if (a.outer != none) {
    y.push_back(problem.inputs[0][a.outer]);
    term.axes.push_back(along(y.back(), {y.size() - 1, a.outer, none}));
  }
  term.axes.push_back(along(problem.inputs[0][a.inner], {none, a.inner, b.inner}));
  if (b.outer != none) {
    y.push_back(problem.inputs[1][b.outer]);
    term.axes.push_back(along(y.back(), {y.size() - 1, none, b.outer}));
  }
  return {.y = {{y}}, .terms = {term}, .contracts = true};
}

}  // namespace

Family product_ops() { return {define("linear", linear), define("matmul", matmul)}; }

}  // namespace distop::reference
