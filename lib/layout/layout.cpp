#include "layout/layout.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace distop {
namespace {

std::string cut_text(const Layout& layout, int d) {
  const Cut& cut = layout.cuts[d];
  std::string text = fmt::format("dim {} by {}", d, axes_text(layout.mesh, cut.axes));
  // A reshape can leave pieces that no split gives.
  if (cut.has_pieces() &&
      cut.spans != cut_anew(layout.shape[d], layout.mesh, cut.axes, cut.splits, {}).spans)
    return text + " (in pieces)";
  if (std::ranges::all_of(cut.splits, &Split::is_plain)) return text;
  Words splits;
  for (const Split split : cut.splits) splits.push_back(to_text(split));
  return fmt::format("{} ({})", text, join(splits, ", then "));
}

}  // namespace

Block Layout::held_at(Index position) const {
  const Dims coordinates = mesh.coordinates(position);
  Block block;
  for (int d = 0; d < shape.size(); ++d) block.push_back(span(d, coordinates));
  return block;
}

Dims Layout::local_shape(Index position) const {
  const Dims coordinates = mesh.coordinates(position);
  Dims local = shape;
  for (int d = 0; d < shape.size(); ++d) local[d] = span(d, coordinates).held();
  return local;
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

Layout rankwise_layout(const Mesh& mesh, const std::function<Block(Index position)>& block_at) {
  Dims every_axis;
  for (int axis = 0; axis < mesh.shape().size(); ++axis) every_axis.push_back(axis);
  Layout layout{mesh, block_at(0).shape(), {}, {}};
  layout.cuts.assign(layout.shape.size(), Cut{every_axis, {}});
  for (Cut& cut : layout.cuts) cut.spans.reserve(mesh.size());
  for (Index position = 0; position < mesh.size(); ++position) {
    const Block block = block_at(position);
    for (int d = 0; d < layout.shape.size(); ++d) {
      layout.cuts[d].spans.push_back(block.span(d));
      layout.shape[d] = std::max(layout.shape[d], block.shape()[d]);
    }
  }
  return layout;
}

std::string to_text(const Layout& layout) {
  const Mesh& mesh = layout.mesh;
  if (mesh.size() == 1) return fmt::format("rank {}", mesh.rank_at(0));
  Words roles;
  for (int d = 0; d < layout.shape.size(); ++d) {
    if (layout.cuts[d].spans.size() > 1) roles.push_back(cut_text(layout, d));
  }
  if (layout.summands() > 1) {
    roles.push_back(
        fmt::format("partial {} on {}", name_of(layout.reduce), axes_text(mesh, layout.partial)));
  }
  if (const Index replicas = mesh.extent(layout.replica_axes()); replicas > 1) {
    roles.push_back(counted(replicas, "replica"));
  }
  return fmt::format("mesh {}: {}", to_text(mesh), join(roles));
}

std::string signature_text(const Layout& layout, const Words& dim_names) {
  const auto names_of = [&](const Dims& axes) {
    const Words& known = layout.mesh.names();
    Words names;
    for (const Index axis : axes)
      names.push_back(known.empty() ? std::to_string(axis) : known[axis]);
    return names;
  };
  Words dims;
  for (int d = 0; d < layout.shape.size(); ++d) {
    const Cut& cut = layout.cuts[d];
    dims.push_back(dim_names.empty() ? std::to_string(layout.shape[d]) : dim_names[d]);
    if (cut.axes.empty()) continue;
    dims.back() += "/" + join(names_of(cut.axes), "/");
    const Split split = cut.splits.empty() ? layout.split : cut.splits[0];
    if (split.kind != Split::chunk) dims.back() += ":" + to_text(split);
  }
  std::string text = "[" + join(dims) + "]";
  if (layout.partial.empty()) return text;
  const std::string_view reduce = layout.reduce == Reduce::sum ? "" : name_of(layout.reduce);
  return fmt::format("{}{{{}}}{}", text, join(names_of(layout.partial)), reduce);
}

}  // namespace distop
