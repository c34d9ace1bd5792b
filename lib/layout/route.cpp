#include "layout/route.hpp"

namespace distop {
namespace {

constexpr Index tree_step = 4;

// Up to this many ranks exchange directly, which spreads the bytes evenly. Small all-reduces are
// bound by their message count instead, so they turn to a tree sooner.
constexpr Index widest_direct = 256;
constexpr Index widest_direct_for_small_sums = 16;
constexpr Index small_bytes = 1 << 20;

// The replica axes of `to` whose ranks cannot each repeat the same move within a row of their own.
Dims spreading_axes(const Layout& from, const Layout& to) {
  const Dims matched = from.mesh == to.mesh ? from.replica_axes() : Dims{};
  Dims axes;
  for (const Index axis : to.replica_axes()) {
    if (to.mesh.shape()[axis] > 1 && !matched.contains(axis)) axes.push_back(axis);
  }
  return axes;
}

Dims summing_axes(const Layout& from, const Layout& to) {
  const Dims kept = from.mesh == to.mesh && from.reduce == to.reduce ? to.partial : Dims{};
  Dims axes;
  for (const Index axis : from.partial) {
    if (!kept.contains(axis)) axes.push_back(axis);
  }
  return axes;
}

// Thins `layout` until at most `widest` ranks are left along `axes`. Returns each round's fan and
// the layout before it.
std::vector<std::pair<Fan, LayoutPtr>> thin(LayoutPtr& layout, const Dims& axes, Index widest) {
  std::vector<std::pair<Fan, LayoutPtr>> rounds;
  while (layout->mesh.extent(axes) > widest) {
    const Dims& shape = layout->mesh.shape();
    const auto axis =
        static_cast<int>(*std::ranges::max_element(axes, {}, [&](Index a) { return shape[a]; }));
    const Fan fan{axis, std::min(tree_step, shape[axis])};
    Layout thinner = *layout;
    thinner.mesh = thinned(layout->mesh, fan.axis, fan.step);
    rounds.emplace_back(fan, layout);
    layout = share(std::move(thinner));
  }
  return rounds;
}

// `layout` with its replicas along `axes` each holding a different piece.
Layout scattered(Layout layout, const Dims& axes) {
  if (layout.shape.empty()) {  // a scalar has one piece, which one rank gets whole
    for (const Index axis : joined(axes, layout.partial)) {
      layout.mesh = thinned(layout.mesh, static_cast<int>(axis), layout.mesh.shape()[axis]);
    }
    return completed(layout);
  }
  // The outermost dimension that is long enough keeps the pieces contiguous.
  const Index pieces = layout.mesh.extent(axes);
  int chosen = 0;
  Index longest = 0;
  for (int d = 0; d < layout.shape.size(); ++d) {
    Cut& cut = layout.cuts[d];
    // A stated split keeps each sum among its own replicas. Halos and groups are cut plainly.
    const bool is_split = !cut.splits.empty() && coverage_of(cut, layout.shape[d]).is_exact();
    if (!is_split && !is_tiling(cut, layout.shape[d])) {
      cut = cut_further(uncut(layout.shape[d]), layout.mesh, cut.axes, {Split::balanced});
    }
    const Index length = std::min(cut.spans[0].held(), 4 * pieces);
    if (length > longest) std::tie(chosen, longest) = std::pair(d, length);
  }
  layout.cuts[chosen] = cut_further(layout.cuts[chosen], layout.mesh, axes, {Split::balanced});
  layout.cuts[chosen].splits.clear();
  return layout;
}

}  // namespace

std::vector<Move> route(const LayoutPtr& from, const LayoutPtr& to, Index element_size) {
  Move direct(from, to);
  const Dims spreading = spreading_axes(*from, *to);
  const bool all_reduce = direct.combines() && !spreading.empty();
  const bool small = volume(to->local_shape(0)) * element_size < small_bytes;
  const Index widest = all_reduce && small ? widest_direct_for_small_sums : widest_direct;

  LayoutPtr source = from;
  LayoutPtr target = to;
  const auto inward = thin(source, summing_axes(*from, *to), widest);
  const auto outward = thin(target, spreading, widest);
  std::vector<Move> moves;
  moves.reserve(inward.size() + 1 + outward.size());
  for (std::size_t i = 0; i < inward.size(); ++i) {
    moves.emplace_back(inward[i].second, i + 1 < inward.size() ? inward[i + 1].second : source,
                       inward[i].first);
  }
  Move across = source == from && target == to ? std::move(direct) : Move(source, target);
  if (const Dims axes = spreading_axes(*source, *target); across.combines() && !axes.empty()) {
    const LayoutPtr pieces = share(scattered(*target, axes));
    moves.emplace_back(source, pieces);
    moves.emplace_back(pieces, target);
  } else {
    moves.push_back(std::move(across));
  }
  for (auto round = outward.rbegin(); round != outward.rend(); ++round) {
    moves.emplace_back(target, round->second, round->first);
    target = round->second;
  }
  return moves;
}

}  // namespace distop
