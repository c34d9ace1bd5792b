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
  Box box = whole_box(shape);
  box.start[d] = range.start - origin[d];
  box.shape[d] = range.length();
  return part(box.start, box.shape);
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

View View::reordered(const Dims& order) const {
  View view{data, dtype, {}, {}, {}};
  for (const Index d : order) {
    view.shape.push_back(shape[d]);
    view.strides.push_back(strides[d]);
    view.origin.push_back(origin[d]);
  }
  return view;
}

void coalesce(View* views, int count) {
  const std::span all(views, count);
  const Dims shape = views[0].shape;
  int kept = 0;
  for (int d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1) continue;
    const bool merges = kept > 0 && std::ranges::all_of(all, [&](const View& view) {
                          return view.strides[kept - 1] == view.strides[d] * shape[d];
                        });
    if (!merges) ++kept;
    for (View& view : all) {
      view.shape[kept - 1] = shape[d] * (merges ? view.shape[kept - 1] : 1);
      view.strides[kept - 1] = view.strides[d];
    }
  }
  for (View& view : all) {
    view.shape = kept == 0 ? Dims{1} : view.shape.slice(0, kept);
    view.strides = kept == 0 ? Dims{1} : view.strides.slice(0, kept);
    view.origin = Dims::filled(view.shape.size(), 0);
  }
}

}  // namespace distop
