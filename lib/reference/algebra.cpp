#include <algorithm>

#include "reference/definitions.hpp"

namespace distop::reference {
namespace {

// The dimension of `shape` that follows dimension d of `ndim`, if it is not broadcast there.
Index following(const Dims& shape, int d, int ndim) {
  const int own = d - (ndim - shape.size());
  return own < 0 || shape[own] == 1 ? none : own;
}

// One axis for each dimension of y, against which a and b broadcast.
std::vector<Axis> axes_over(const Dims& y, const Dims& a, const Dims& b = {}) {
  std::vector<Axis> axes;
  axes.reserve(y.size());
  for (int d = 0; d < y.size(); ++d)
    axes.push_back(along(y[d], {d, following(a, d, y.size()), following(b, d, y.size())}));
  return axes;
}

Dims broadcast_together(const Dims& a, const Dims& b) {
  Dims shape;
  for (int back = std::max(a.size(), b.size()); back > 0; --back) {
    const Index first = back <= a.size() ? a[a.size() - back] : 1;
    shape.push_back(first == 1 && back <= b.size() ? b[b.size() - back] : first);
  }
  return shape;
}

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

}  // namespace

Term copied(const Dims& shape, const Dims& to, const Dims& from) {
  Term term;
  for (int d = 0; d < shape.size(); ++d)
    term.axes.push_back(along(shape[d], {d, d, none}, {to[d], from[d], 0}));
  return term;
}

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

Multilinear linear(const Problem& problem) {
  const Dims& w = problem.inputs[1];
  Dims y = problem.inputs[0];
  const int last = y.size() - 1;
  y[last] = w[0];
  Term product{0, 1, {}};
  for (int d = 0; d < last; ++d) product.axes.push_back(along(y[d], {d, d, none}));
  product.axes.push_back(along(w[0], {last, none, 0}));
  product.axes.push_back(along(w[1], {none, last, 1}));
  Multilinear definition{.y = {{y}}, .terms = {product}, .contracts = true};
  if (problem.inputs.size() == 3) definition.terms.push_back({2, -1, axes_over(y, {w[0]})});
  return definition;
}

Multilinear matmul(const Problem& problem) {
  const Matrices a(problem.inputs[0], problem.params["transpose_a"].flag());
  const Matrices b(problem.inputs[1], !problem.params["transpose_b"].flag());
  Dims y = broadcast_together(a.batch, b.batch);
  Term term{0, 1, axes_over(y, a.batch, b.batch)};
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

Multilinear add_or_mul(const Problem& problem) {
  const Dims& a = problem.inputs[0];
  const Dims& b = problem.inputs[1];
  const Dims y = broadcast_together(a, b);
  if (problem.op == "mul") return {{{y}}, {{0, 1, axes_over(y, a, b)}}};
  return {{{y}}, {{0, -1, axes_over(y, a)}, {1, -1, axes_over(y, b)}}};
}

Multilinear sum_or_mean(const Problem& problem) {
  const Dims& x = problem.inputs[0];
  const Reduced reduced = reduced_shape(problem.params, x);
  Term term;
  for (int d = 0; d < x.size(); ++d) term.axes.push_back(along(x[d], {none, d, none}));
  for (int d = 0; d < reduced.dims.size(); ++d) {
    if (reduced.dims[d] != none) term.axes[reduced.dims[d]].dims[0] = d;
  }
  if (problem.op == "mean" && volume(x) > 0 && !x.empty()) {
    term.axes[0].runs[0].weight =
        static_cast<double>(volume(reduced.shape)) / static_cast<double>(volume(x));
  }
  return {{{reduced.shape}}, {term}};
}

Multilinear permute(const Problem& problem) {
  const Dims& x = problem.inputs[0];
  Dims y;
  Term term;
  for (int d = 0; d < x.size(); ++d) {
    const int source = from_front(problem.params["perm"].integer(d), x.size());
    y.push_back(x[source]);
    term.axes.push_back(along(x[source], {d, source, none}));
  }
  return {{{y}}, {term}};
}

Multilinear concat(const Problem& problem) {
  Dims y = problem.inputs[0];
  const int axis = from_front(problem.params["axis"].integer(), y.size());
  std::vector<Term> terms;
  Dims start = whole_box(y).start;
  for (const Dims& input : problem.inputs) {
    terms.push_back(copied(input, start, whole_box(input).start));
    terms.back().a = static_cast<int>(terms.size()) - 1;
    start[axis] += input[axis];
  }
  y[axis] = start[axis];
  return {{{y}}, terms};
}

Multilinear slice(const Problem& problem) {
  const Dims& x = problem.inputs[0];
  const int axis = from_front(problem.params["axis"].integer(), x.size());
  const auto index = [&](const char* name) {
    const Index stated = problem.params.has(name) ? problem.params[name].integer() : x[axis];
    return stated < 0 ? std::max<Index>(stated + x[axis], 0) : std::min(stated, x[axis]);
  };
  Box box = whole_box(x);
  box.start[axis] = index("start");
  box.shape[axis] = std::max<Index>(index("stop") - index("start"), 0);
  return {{{box.shape}}, {copied(box.shape, whole_box(x).start, box.start)}};
}

Multilinear repartition(const Problem& problem) {
  const Dims& x = problem.inputs[0];
  return {{{x}}, {{0, -1, axes_over(x, x)}}};
}

}  // namespace distop::reference
