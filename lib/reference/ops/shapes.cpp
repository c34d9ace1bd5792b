#include "reference/ops/shapes.hpp"

namespace distop::reference {
namespace {

// The dimension of `shape` that follows dimension d of `ndim`, if it is not broadcast there.
Index following(const Dims& shape, int d, int ndim) {
  const int own = d - (ndim - shape.size());
  return own < 0 || shape[own] == 1 ? none : own;
}

}  // namespace

std::vector<Axis> axes_over(const Dims& y, const Dims& a, const Dims& b) {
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

Term copied(const Dims& shape, const Dims& to, const Dims& from) {
  Term term;
  for (int d = 0; d < shape.size(); ++d)
    term.axes.push_back(along(shape[d], {d, d, none}, {to[d], from[d], 0}));
  return term;
}

Range balanced_part(Range whole, Index index, Index count) {
  const Index shortest = whole.length() / count;
  const Index longer_parts = whole.length() % count;
  const Index start = whole.start + index * shortest + std::min(index, longer_parts);
  return {start, start + shortest + (index < longer_parts ? 1 : 0)};
}

}  // namespace distop::reference
