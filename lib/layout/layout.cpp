#include "layout/layout.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace distop {
namespace {

Index global_index(const Span& span, Index extent, Index local) {
  return (span.start + local / span.length * span.period + local % span.length) % extent;
}

std::string axes_text(const Dims& axes) {
  return axes.size() == 1 ? fmt::format("axis {}", axes[0]) : "axes " + to_text(axes);
}

}  // namespace

Box Layout::block(Index position) const {
  const Dims coordinates = mesh.coordinates(position);
  Box box;
  for (int d = 0; d < shape.size(); ++d) {
    const Span& held = span(d, coordinates);
    box.push_back({held.start, held.start + held.held()});
  }
  return box;
}

bool Layout::is_plain(Index position) const {
  const Dims coordinates = mesh.coordinates(position);
  for (int d = 0; d < shape.size(); ++d) {
    if (!span(d, coordinates).is_plain(shape[d])) return false;
  }
  return true;
}

Dims Layout::replica_axes() const {
  Dims axes;
  for (int axis = 0; axis < mesh.shape().size(); ++axis) {
    const auto cuts_along = [&](const Cut& cut) { return cut.axes.contains(axis); };
    if (!partial.contains(axis) && std::ranges::none_of(cuts, cuts_along)) axes.push_back(axis);
  }
  return axes;
}

bool same_blocks(const Layout& a, const Layout& b) {
  // An axis of length 1 changes no block, wherever it is put.
  const auto same_axes = [&](const Dims& first, const Dims& second) {
    const auto long_ones = [&](const Dims& axes) {
      Dims kept;
      for (const Index axis : axes) {
        if (a.mesh.shape()[axis] > 1) kept.push_back(axis);
      }
      return kept;
    };
    return long_ones(first) == long_ones(second);
  };
  const auto same_cut = [&](const Cut& first, const Cut& second) {
    return same_axes(first.axes, second.axes) && first.spans == second.spans;
  };
  return a.mesh == b.mesh && std::ranges::equal(a.cuts, b.cuts, same_cut) &&
         same_axes(a.partial, b.partial) && (a.summands() == 1 || a.reduce == b.reduce);
}

Layout replicated(const Mesh& mesh, const Dims& shape) {
  Layout layout{mesh, shape, {}, {}};
  for (const Index extent : shape) layout.cuts.push_back(uncut(extent));
  return layout;
}

Layout completed(Layout layout) {
  layout.partial = {};
  layout.reduce = Reduce::sum;
  return layout;
}

Layout rankwise_layout(const Mesh& mesh, const std::vector<Box>& boxes) {
  Dims every_axis;
  for (int axis = 0; axis < mesh.shape().size(); ++axis) every_axis.push_back(axis);
  Layout layout{mesh, boxes.at(0).shape, {}, {}};
  for (int d = 0; d < layout.shape.size(); ++d) {
    Cut& cut = layout.cuts.emplace_back(Cut{every_axis, {}});
    for (const Box& box : boxes) {
      cut.spans.push_back(Span::of(box.range(d)));
      layout.shape[d] = std::max(layout.shape[d], box.shape[d]);
    }
  }
  return layout;
}

void for_each_run(const Layout& layout, Index position, Range within,
                  const std::function<void(Index, Index, Index)>& visit) {
  const Dims coordinates = layout.mesh.coordinates(position);
  const Dims local = layout.block(position).shape;
  const Dims strides = row_major_strides(layout.shape);
  // Trailing dimensions that are held whole lengthen the runs.
  int last = layout.shape.size() - 1;
  while (last >= 0 && layout.span(last, coordinates) == Span{0, layout.shape[last]}) --last;
  if (last < 0) {
    if (!within.empty()) visit(within.start, within.start, within.length());
    return;
  }
  const Index tail = strides[last];
  const Span& inner = layout.span(last, coordinates);
  for (Index at = within.start; at < within.stop;) {
    const Dims index = unravel(at / tail, local.slice(0, last + 1));
    Index in_tensor = at % tail;
    for (int d = 0; d <= last; ++d) {
      in_tensor +=
          strides[d] * global_index(layout.span(d, coordinates), layout.shape[d], index[d]);
    }
    const Index before_wrap =
        layout.shape[last] - global_index(inner, layout.shape[last], index[last]);
    const Index rows = std::min(inner.length - index[last] % inner.length, before_wrap);
    const Index count = std::min(rows * tail - at % tail, within.stop - at);
    visit(at, in_tensor, count);
    at += count;
  }
}

std::string to_text(const Layout& layout) {
  const Mesh& mesh = layout.mesh;
  if (mesh.size() == 1) return fmt::format("rank {}", mesh.rank_at(0));
  Words roles;
  for (int d = 0; d < layout.shape.size(); ++d) {
    if (layout.cuts[d].spans.size() > 1) {
      roles.push_back(fmt::format("dim {} by {}", d, axes_text(layout.cuts[d].axes)));
    }
  }
  if (layout.summands() > 1) {
    roles.push_back(
        fmt::format("partial {} on {}", name_of(layout.reduce), axes_text(layout.partial)));
  }
  if (const Index replicas = mesh.extent(layout.replica_axes()); replicas > 1) {
    roles.push_back(counted(replicas, "replica"));
  }
  return fmt::format("mesh {}: {}", to_text(mesh.shape()), join(roles));
}

}  // namespace distop
