#include "kernels/view.hpp"

#include <span>

namespace distop {

bool View::is_dense() const {
  const Dims wanted = row_major_strides(shape);
  for (int d = 0; d < shape.size(); ++d) {
    if (shape[d] > 1 && strides[d] != wanted[d]) return size() == 0;
  }
  return true;
}

View View::part(const Dims& offset, const Dims& part_shape) const {
  View view = *this;
  view.shape = part_shape;
  if (view.size() > 0) view.data += dot(offset, strides) * size_of(dtype);
  for (int d = 0; d < shape.size(); ++d) view.origin[d] += offset[d];
  return view;
}

View View::narrowed(int d, Range range) const {
  View view = *this;
  view.shape[d] = range.length();
  view.origin[d] = range.start;
  if (view.size() > 0) view.data += (range.start - origin[d]) * strides[d] * size_of(dtype);
  return view;
}

View View::with_dim(int at) const {
  View view = *this;
  view.shape.insert(at, 1);
  view.strides.insert(at, at < shape.size() ? strides[at] * std::max<Index>(shape[at], 1) : 1);
  view.origin.insert(at, 0);
  return view;
}

View View::without_dim(int at, Index index) const {
  Dims order;
  for (int d = 0; d < shape.size(); ++d) {
    if (d != at) order.push_back(d);
  }
  return narrowed(at, {origin[at] + index, origin[at] + index + 1}).reordered(order);
}

View View::unflattened(int at, const Dims& extents) const {
  View view = *this;
  for (int i = 1; i < extents.size(); ++i) view = view.with_dim(at);
  const Dims steps = row_major_strides(extents);
  for (int i = 0; i < extents.size(); ++i) {
    view.shape[at + i] = extents[i];
    view.strides[at + i] = steps[i] * strides[at];
    view.origin[at + i] = 0;
  }
  return view;
}

View View::reordered(const Dims& order) const {
  View view{data, dtype, {}, {}, {}};
  for (const Index d : order) {
    view.shape.push_back(shape[d]);
    view.strides.push_back(strides[d]);
    view.origin.push_back(origin[d]);
  }
  return view;
}

View View::stretched(const Dims& to) const {
  View view = *this;
  for (int d = 0; d < to.size(); ++d) {
    if (shape[d] == 1) view.strides[d] = 0;
  }
  view.shape = to;
  return view;
}

void coalesce(View* views, int count) {
  const std::span all(views, count);
  int kept = 0;
  for (int d = 0; d < views[0].shape.size(); ++d) {
    const Index extent = views[0].shape[d];
    if (extent == 1) continue;
    const bool merges = kept > 0 && std::ranges::all_of(all, [&](const View& view) {
                          return view.strides[kept - 1] == view.strides[d] * extent;
                        });
    if (!merges) ++kept;
    for (View& view : all) {
      view.shape[kept - 1] = extent * (merges ? view.shape[kept - 1] : 1);
      view.strides[kept - 1] = view.strides[d];
    }
  }
  const Dims origin = Dims::filled(std::max(kept, 1), 0);
  for (View& view : all) {
    view.shape.truncate(kept);
    view.strides.truncate(kept);
    if (kept == 0) {
      view.shape = {1};
      view.strides = {1};
    }
    view.origin = origin;
  }
}

}  // namespace distop
