#include "layout/layout.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace distop {
namespace {

// Follows a block's indices along one dimension of the tensor. Only its start divides, since a
// division costs more than a short run does.
class Walker {
 public:
  Walker() = default;
  Walker(const Span& span, Index extent, Index local) : span_(&span), extent_(extent) {
    if (local > 0) std::tie(repeat_, step_) = std::pair(local / span.length, local % span.length);
  }

  Index index() const {
    const Index unwrapped = span_->start + repeat_ * span_->period + step_;
    return unwrapped < extent_ ? unwrapped : unwrapped % extent_;
  }
  // How many indices follow each other from here.
  Index consecutive() const { return std::min(span_->length - step_, extent_ - index()); }
  // False once it has passed the block's end, and is back at its start.
  bool advance(Index steps) {
    step_ += steps;
    if (step_ < span_->length) return true;
    step_ = 0;
    if (++repeat_ < span_->repeats) return true;
    repeat_ = 0;
    return false;
  }

 private:
  const Span* span_ = nullptr;
  Index extent_ = 0;
  Index repeat_ = 0;
  Index step_ = 0;
};

std::string axes_text(const Dims& axes) {
  return axes.size() == 1 ? fmt::format("axis {}", axes[0]) : "axes " + to_text(axes);
}

}  // namespace

Box Layout::block(Index position) const {
  const Dims coordinates = mesh.coordinates(position);
  Box box{shape, shape};
  for (int d = 0; d < shape.size(); ++d) {
    const Span& held = span(d, coordinates);
    box.start[d] = held.start;
    box.shape[d] = held.held();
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
  if (within.empty()) return;
  const Dims coordinates = layout.mesh.coordinates(position);
  const Dims strides = row_major_strides(layout.shape);
  // Trailing dimensions that are held whole lengthen the runs.
  int last = layout.shape.size() - 1;
  while (last >= 0 && layout.span(last, coordinates) == Span{0, layout.shape[last]}) --last;
  if (last < 0) return visit(within.start, within.start, within.length());

  const Index tail = strides[last];
  Dims local;
  for (int d = 0; d <= last; ++d) local.push_back(layout.span(d, coordinates).held());
  const Dims first = unravel(within.start, joined(local, {tail}));
  std::array<Walker, Dims::capacity> walkers;
  for (int d = 0; d <= last; ++d)
    walkers[d] = {layout.span(d, coordinates), layout.shape[d], first[d]};
  for (Index at = within.start, skipped = first.back(); at < within.stop; skipped = 0) {
    Index in_tensor = skipped;
    for (int d = 0; d <= last; ++d) in_tensor += strides[d] * walkers[d].index();
    const Index rows = walkers[last].consecutive();
    const Index count = std::min(rows * tail - skipped, within.stop - at);
    visit(at, in_tensor, count);
    at += count;
    // As in an odometer, a dimension that wraps round moves the one before it.
    for (int d = last; d >= 0; --d) {
      if (walkers[d].advance(d == last ? rows : 1)) break;
    }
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
