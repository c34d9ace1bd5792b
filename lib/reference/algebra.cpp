#include <algorithm>

#include "reference/definitions.hpp"

namespace distop::reference {
namespace {

// One axis for each of `extents`, with the three tensors' strides along it.
std::vector<Axis> axes_over(const Dims& extents, const Dims& y, const Dims& a, const Dims& b = {}) {
  std::vector<Axis> axes;
  axes.reserve(extents.size());
  for (int d = 0; d < extents.size(); ++d) {
    axes.push_back(along(extents[d], {y[d], a[d], b.empty() ? 0 : b[d]}));
  }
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

}  // namespace

Dims broadcast_strides(const Dims& shape, int ndim) {
  Dims strides = row_major_strides(shape);
  for (int d = 0; d < shape.size(); ++d) strides[d] *= shape[d] == 1 ? 0 : 1;
  return joined(Dims::filled(ndim - shape.size(), 0), strides);
}

Reduced reduced_shape(const Params& params, const Dims& shape) {
  const int listed =
      params.has("axis") && !params["reduce_all"].flag() ? params["axis"].count() : 0;
  Reduced reduced;
  for (int d = 0; d < shape.size(); ++d) {
    bool goes = listed == 0;
    for (int i = 0; i < listed; ++i)
      goes |= from_front(params["axis"].integer(i), shape.size()) == d;
    reduced.kept.push_back(goes ? 1 : shape[d]);
    if (!goes || params["keep_dim"].flag()) reduced.shape.push_back(reduced.kept[d]);
  }
  return reduced;
}

Definition linear(const Problem& problem) {
  Dims y = problem.inputs[0]->shape;
  const Index rows = volume(y.slice(0, y.size() - 1));
  const Index out = problem.inputs[1]->shape[0];
  const Index in = y.back();
  y[y.size() - 1] = out;
  Definition definition{
      y, {{0, 1, {along(rows, {out, in, 0}), along(out, {1, 0, in}), along(in, {0, 1, 1})}}}};
  if (problem.inputs.size() == 3) {
    definition.terms.push_back(
        {2, -1, {along(rows, {out, 0, 0}), along(out, {1, 1, 0}), along(1, {})}});
  }
  return definition;
}

Definition matmul(const Problem& problem) {
  Dims a = problem.inputs[0]->shape;
  Dims b = problem.inputs[1]->shape;
  const bool a_is_vector = a.size() == 1;
  const bool b_is_vector = b.size() == 1;
  if (a_is_vector) a.insert(0, 1);
  if (b_is_vector) b.push_back(1);
  const int ndim = std::max(a.size(), b.size());
  const int rows = ndim - 2;
  const int columns = ndim - 1;
  Dims as = broadcast_strides(a, ndim);
  Dims bs = broadcast_strides(b, ndim);
  a = joined(Dims::filled(ndim - a.size(), 1), a);
  b = joined(Dims::filled(ndim - b.size(), 1), b);
  const auto transpose = [&](Dims& shape, Dims& strides) {
    std::swap(shape[rows], shape[columns]);
    std::swap(strides[rows], strides[columns]);
  };
  if (problem.params["transpose_a"].flag() && !a_is_vector) transpose(a, as);
  if (problem.params["transpose_b"].flag() && !b_is_vector) transpose(b, bs);

  const Dims batch = broadcast_together(a.slice(0, rows), b.slice(0, rows));
  const Dims ys = row_major_strides(joined(batch, {a[rows], b[columns]}));
  Term term{0, 1, axes_over(batch, ys, as, bs)};
  term.axes.push_back(along(a[rows], {ys[rows], as[rows], 0}));
  term.axes.push_back(along(a[columns], {0, as[columns], bs[rows]}));
  term.axes.push_back(along(b[columns], {1, 0, bs[columns]}));
  Dims y = batch;
  if (!a_is_vector) y.push_back(a[rows]);
  if (!b_is_vector) y.push_back(b[columns]);
  return {y, {term}};
}

Definition add_or_mul(const Problem& problem) {
  const Dims y = broadcast_together(problem.inputs[0]->shape, problem.inputs[1]->shape);
  const Dims ys = row_major_strides(y);
  const Dims as = broadcast_strides(problem.inputs[0]->shape, y.size());
  const Dims bs = broadcast_strides(problem.inputs[1]->shape, y.size());
  if (problem.op == "mul") return {y, {{0, 1, axes_over(y, ys, as, bs)}}};
  return {y, {{0, -1, axes_over(y, ys, as)}, {1, -1, axes_over(y, ys, bs)}}};
}

Definition sum_or_mean(const Problem& problem) {
  const Dims& x = problem.inputs[0]->shape;
  const Reduced reduced = reduced_shape(problem.params, x);
  Term term{0, -1, axes_over(x, broadcast_strides(reduced.kept, x.size()), row_major_strides(x))};
  if (problem.op == "mean" && volume(x) > 0) {
    const double weight =
        static_cast<double>(volume(reduced.kept)) / static_cast<double>(volume(x));
    term.axes.insert(term.axes.begin(), {{{}, {}, 1, weight}});
  }
  return {reduced.shape, {term}};
}

Definition permute(const Problem& problem) {
  const Dims& x = problem.inputs[0]->shape;
  Dims y;
  Dims strides;
  for (int d = 0; d < x.size(); ++d) {
    const int source = from_front(problem.params["perm"].integer(d), x.size());
    y.push_back(x[source]);
    strides.push_back(row_major_strides(x)[source]);
  }
  return {y, {{0, -1, axes_over(y, row_major_strides(y), strides)}}};
}

Definition concat(const Problem& problem) {
  Definition definition{problem.inputs[0]->shape, {}};
  Dims& y = definition.shape;
  const int axis = from_front(problem.params["axis"].integer(), y.size());
  y[axis] = 0;
  for (const Array* input : problem.inputs) y[axis] += input->shape[axis];
  const Dims ys = row_major_strides(y);
  Index start = 0;
  for (const Array* input : problem.inputs) {
    Term term{static_cast<int>(definition.terms.size()), -1,
              axes_over(input->shape, ys, row_major_strides(input->shape))};
    term.axes[axis][0].at[0] = start * ys[axis];
    start += input->shape[axis];
    definition.terms.push_back(term);
  }
  return definition;
}

Definition slice(const Problem& problem) {
  const Dims& x = problem.inputs[0]->shape;
  const int axis = from_front(problem.params["axis"].integer(), x.size());
  const auto index = [&](const char* name) {
    const Index stated = problem.params.has(name) ? problem.params[name].integer() : x[axis];
    return stated < 0 ? std::max<Index>(stated + x[axis], 0) : std::min(stated, x[axis]);
  };
  Dims y = x;
  y[axis] = std::max<Index>(index("stop") - index("start"), 0);
  Term term{0, -1, axes_over(y, row_major_strides(y), row_major_strides(x))};
  term.axes[axis][0].at[1] = index("start") * row_major_strides(x)[axis];
  return {y, {term}};
}

Definition repartition(const Problem& problem) {
  const Array& x = *problem.inputs[0];
  return {x.shape, {{0, -1, {along(volume(x.shape), {1, 1, 0})}}}};
}

}  // namespace distop::reference
