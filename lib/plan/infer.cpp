#include "plan/infer.hpp"

#include "layout/regroup.hpp"

namespace distop {
namespace {

// Neighbouring dimensions of an operand that run through the same loops: usually one of each.
struct Bundle {
  int first;
  Dims extents;
  const Access* access;
};

std::vector<Bundle> bundles_of(const Operand& operand) {
  std::vector<Bundle> bundles;
  for (int d = 0; d < operand.shape.size(); ++d) {
    const Access& access = operand.dims[d];
    if (access.loops.empty()) continue;
    if (d == 0 || access.loops != operand.dims[d - 1].loops) bundles.push_back({d, {}, &access});
    bundles.back().extents.push_back(operand.shape[d]);
  }
  return bundles;
}

Dims extents_of(const Layout& work, const Dims& loops) {
  Dims extents;
  for (const Index loop : loops) extents.push_back(work.shape[loop]);
  return extents;
}

// Where a cut does not carry over, its axes cut one dimension anew: the outermost that has an
// element for each part, or else the longest.
std::vector<Cut> cuts_anew(const Layout& like, const Cut& cut, const Dims& extents,
                           std::optional<int> only) {
  const Index least = std::min(like.mesh.extent(cut.axes), std::ranges::max(extents));
  const auto is_long = [&](Index extent) { return extent >= least; };
  const Index chosen = only ? *only : std::ranges::find_if(extents, is_long) - extents.begin();
  std::vector<Cut> cuts;
  for (const Index extent : extents) cuts.push_back(uncut(extent));
  cuts[chosen] = cut_anew(extents[chosen], like.mesh, cut.axes, cut.splits, like.split);
  return cuts;
}

// Its spans are still those of all its axes.
Cut with_only(const Dims& axes, Cut cut) {
  Cut kept{{}, std::move(cut.spans)};
  for (int i = 0; i < cut.axes.size(); ++i) {
    if (!axes.contains(cut.axes[i])) continue;
    kept.axes.push_back(cut.axes[i]);
    if (!cut.splits.empty()) kept.splits.push_back(cut.splits[i]);
  }
  return kept;
}

void claim_loops(Layout& work, const Claim& claim, Index least_parts) {
  for (const auto& [first, lengths, access] : bundles_of(*claim.operand)) {
    const Dims& loops = access->loops;
    const Dims open = access->dealt ? Dims{loops[*access->dealt]} : loops;
    if (std::ranges::any_of(open, [&](Index loop) { return !work.cuts[loop].axes.empty(); }))
      continue;
    const Cut cut =
        with_only(work.replica_axes(),
                  flattened(std::span(claim.layout->cuts).subspan(first, lengths.size()), lengths));
    const Index parts = work.mesh.extent(cut.axes);
    if (cut.axes.empty() || parts < least_parts) continue;
    const Dims extents = extents_of(work, loops);
    std::optional<std::vector<Cut>> cuts;
    if (parts == std::ssize(cut.spans) && volume(extents) == volume(lengths))
      cuts = unflattened(work.mesh, cut, extents, access->dealt);
    if (!cuts) cuts = cuts_anew(*claim.layout, cut, extents, access->dealt);
    for (int i = 0; i < loops.size(); ++i) {
      if (open.contains(loops[i])) work.cuts[loops[i]] = std::move((*cuts)[i]);
    }
  }
}

// How the work cuts an operand, before any reach.
Layout layout_by_loops(const Layout& work, const Operand& operand) {
  Layout layout = replicated(work.mesh, operand.shape);
  layout.split = work.split;
  for (const auto& [first, lengths, access] : bundles_of(operand)) {
    std::vector<Cut> of_loops;
    for (const Index loop : access->loops) of_loops.push_back(work.cuts[loop]);
    const Cut flat = flattened(of_loops, extents_of(work, access->loops));
    std::optional<std::vector<Cut>> cuts = unflattened(work.mesh, flat, lengths);
    if (!cuts) cuts = cuts_anew(work, flat, lengths, {});
    std::ranges::move(*cuts, layout.cuts.begin() + first);
  }
  return layout;
}

// The splits of the loops that a dimension runs through, if any has its own.
std::vector<Split> splits_of(const Layout& work, const Dims& loops) {
  std::vector<Split> splits;
  bool has_own = false;
  for (const Index loop : loops) {
    const Cut& cut = work.cuts[loop];
    has_own |= !cut.splits.empty();
    for (int i = 0; i < cut.axes.size(); ++i)
      splits.push_back(cut.splits.empty() ? work.split : cut.splits[i]);
  }
  return has_own ? splits : std::vector<Split>();
}

// Only a stated `work` can cut another of a dimension's loops than the one that is dealt out.
bool cuts_within_groups(const Layout& work, const Access& access) {
  return access.dealt && std::ranges::any_of(access.loops, [&](Index loop) {
           return loop != access.loops[*access.dealt] && work.cuts[loop].spans.size() > 1;
         });
}

bool needs_one_range(const Op& op, int loop) {
  const auto slides_along_it = [&](const Operand& operand) {
    for (int d = 0; d < operand.shape.size(); ++d) {
      if (operand.dims[d].loops.contains(loop) && slides(operand, d, op.loops)) return true;
    }
    return false;
  };
  return op.needs_boxes || std::ranges::any_of(op.operands, slides_along_it);
}

}  // namespace

Layout infer_work(const Op& op, const std::vector<Claim>& claims) {
  if (claims.empty()) return replicated(Mesh(), op.loops);
  const Layout& largest = *std::ranges::max_element(claims, {}, [](const Claim& claim) {
                             return claim.layout->mesh.size();
                           })->layout;
  Layout work = replicated(largest.mesh, op.loops);
  work.split = largest.split;
  if (op.keeps_summands) {
    work.partial = largest.partial;
    work.reduce = largest.reduce;
  }
  // Axes of length 1 come second, so that they win no conflict.
  for (const Index least_parts : {2, 1}) {
    for (const Claim& claim : claims) {
      if (claim.layout->mesh == work.mesh) claim_loops(work, claim, least_parts);
    }
  }
  return work;
}

Layout stated_work(const Op& op, const LayoutRequest& request) {
  if (op.work_loops == 0) {
    fail(Code::unsupported, request.path,
         "this op takes no \"work\": it runs where its inputs are. Only convolutions, linear, "
         "matmul, einsum and embedding take one.");
  }
  if (!request.partial.empty()) {
    fail(Code::bad_layout, request.path, "work cannot be partial. Cut a reduced loop instead.");
  }
  Layout work = resolve(request, op.loops.slice(0, op.work_loops), "the work");
  work.shape = op.loops;
  for (const Index extent : op.loops.from(op.work_loops)) work.cuts.push_back(uncut(extent));
  return work;
}

// A reach that keeps the length and both ends in their places is the identity.
bool slides(const Operand& operand, int d, const Dims& loops) {
  const Access& access = operand.dims[d];
  if (!access.reach) return false;
  const Index n = loops[access.loops[0]];
  const auto stays = [&](Range range) { return access.reach(range) == range; };
  return operand.shape[d] != n || (n > 0 && !(stays({0, 1}) && stays({n - 1, n})));
}

LayoutPtr work_of_kernels(const Op& op, const LayoutPtr& work) {
  if (!work->has_pieces()) return work;
  Layout in_ranges = *work;
  for (int loop = 0; loop < op.loops.size(); ++loop) {
    Cut& cut = in_ranges.cuts[loop];
    if (cut.has_pieces() && needs_one_range(op, loop))
      cut = cut_further(uncut(op.loops[loop]), work->mesh, cut.axes, {Split::balanced});
  }
  return share(std::move(in_ranges));
}

Layout reached_layout(const Layout& work, const Operand& operand) {
  Layout layout = layout_by_loops(work, operand);
  for (int d = 0; d < operand.shape.size(); ++d) {
    const Access& access = operand.dims[d];
    if (!access.reach || (layout.cuts[d].has_pieces() && !slides(operand, d, work.shape))) continue;
    for (Span& span : layout.cuts[d].spans)
      span = span.empty() ? Span() : Span(access.reach(span.range()));
  }
  return layout;
}

Layout touched_layout(const Layout& work, const Operand& operand) {
  Layout layout = reached_layout(work, operand);
  for (int d = 0; d < operand.shape.size(); ++d) {
    if (!operand.dims[d].reach || layout.cuts[d].has_pieces()) continue;
    for (Span& span : layout.cuts[d].spans)
      span = fetched_span(span.range(), operand.shape[d], operand.dims[d].padding);
  }
  return layout;
}

Layout natural_layout(const Layout& work, const Operand& operand) {
  Layout layout = layout_by_loops(work, operand);
  layout.partial = work.partial;
  layout.reduce = work.reduce;
  for (int d = 0; d < operand.shape.size(); ++d) {
    const Access& access = operand.dims[d];
    const Index extent = operand.shape[d];
    Cut& cut = layout.cuts[d];
    const bool changes_length = access.reach && extent != work.shape[access.loops[0]];
    if (changes_length || (cuts_within_groups(work, access) && !is_tiling(cut, extent)))
      cut = cut_anew(extent, work.mesh, cut.axes, splits_of(work, access.loops), work.split);
  }
  return layout;
}

Layout as_written(Layout layout, const Layout& work, const Op& op, const Kernel& kernel,
                  Slot slot) {
  const Operand& result = op.operands[slot.operand];
  Dims reduced;
  for (int loop = 0; loop < op.loops.size(); ++loop) {
    const auto reads_loop = [&](Slot read) { return op.operands[read.operand].has_loop(loop); };
    if (!result.has_loop(loop) && !result.unrelated.contains(loop) &&
        std::ranges::any_of(kernel.reads, reads_loop)) {
      reduced = joined(reduced, work.cuts[loop].axes);
    }
  }
  for (int axis = 0; axis < work.mesh.shape().size(); ++axis) {
    if (reduced.contains(axis) && work.mesh.shape()[axis] > 1) layout.partial.push_back(axis);
  }
  if (!slot.gradient && !layout.partial.empty()) layout.reduce = result.reduce;
  return layout;
}

}  // namespace distop
