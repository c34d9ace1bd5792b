#include "plan/infer.hpp"

namespace distop {
namespace {

bool has_loop(const Operand& operand, int loop) {
  return std::ranges::any_of(operand.dims, [&](const Access& access) {
    return access.loop == loop || access.inner == loop;
  });
}

// A dimension's own cut, as a cut of its loop, where that is possible.
std::optional<Cut> carried_over(Cut cut, const Access& access, Index extent, const Dims& loops) {
  const Index unit = access.inner < 0 ? 1 : loops[access.inner];
  if (unit == 0 || extent != loops[access.loop] * unit) return std::nullopt;
  for (Span& span : cut.spans) {
    if (span.length % unit != 0) return std::nullopt;
    span = {span.start / unit, span.length / unit};
  }
  return cut;
}

void claim_loops(Layout& work, const Claim& claim, Index least_parts) {
  for (int d = 0; d < claim.layout->shape.size(); ++d) {
    const Access& access = claim.operand->dims[d];
    if (access.loop < 0 || !work.cuts[access.loop].axes.empty()) continue;
    const Cut& stated = claim.layout->cuts[d];
    const Dims unused = work.replica_axes();
    Dims axes;
    for (const Index axis : stated.axes) {
      if (unused.contains(axis)) axes.push_back(axis);
    }
    if (axes.empty() || work.mesh.extent(axes) < least_parts) continue;
    std::optional<Cut> cut;
    if (work.mesh.extent(axes) == work.mesh.extent(stated.axes)) {
      cut = carried_over({axes, stated.spans}, access, claim.layout->shape[d], work.shape);
    }
    work.cuts[access.loop] =
        cut ? *cut : cut_further(work.cuts[access.loop], work.mesh, axes, claim.layout->split);
  }
}

Cut grouped_cut(const Cut& groups, const Cut& inner, Index group_length) {
  Cut cut{joined(groups.axes, inner.axes), {}};
  for (const Span& group : groups.spans) {
    for (const Span& part : inner.spans) {
      const Index start = group.start * group_length;
      if (part.length == group_length) {
        cut.spans.push_back({start, group.length * group_length});
      } else {
        cut.spans.push_back({start + part.start, part.length, group.length, group_length});
      }
    }
  }
  return cut;
}

}  // namespace

Layout infer_work(const Op& op, const std::vector<Claim>& claims) {
  if (claims.empty()) return replicated(Mesh(), op.loops);
  const Layout& largest = *std::ranges::max_element(claims, {}, [](const Claim& claim) {
                             return claim.layout->mesh.size();
                           })->layout;
  Layout work = replicated(largest.mesh, op.loops);
  work.split = largest.split;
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
         "this op takes no \"work\": it runs where its inputs are. Only convolutions, linear and "
         "matmul take one.");
  }
  if (!request.partial.empty()) {
    fail(Code::bad_layout, request.path, "work cannot be partial. Cut a reduced loop instead.");
  }
  Layout work = resolve(request, op.loops.slice(0, op.work_loops), "the work");
  work.shape = op.loops;
  for (const Index extent : op.loops.from(op.work_loops)) work.cuts.push_back(uncut(extent));
  return work;
}

Layout reached_layout(const Layout& work, const Operand& operand) {
  Layout layout = replicated(work.mesh, operand.shape);
  layout.split = work.split;
  for (int d = 0; d < operand.shape.size(); ++d) {
    const Access& access = operand.dims[d];
    if (access.loop < 0) continue;
    Cut& cut = layout.cuts[d];
    cut = work.cuts[access.loop];
    if (access.inner >= 0)
      cut = grouped_cut(cut, work.cuts[access.inner], work.shape[access.inner]);
    for (Span& span : cut.spans) {
      if (access.reach) span = span.length == 0 ? Span{} : Span::of(access.reach(span.range()));
    }
  }
  return layout;
}

Layout touched_layout(const Layout& work, const Operand& operand) {
  Layout layout = reached_layout(work, operand);
  for (int d = 0; d < operand.shape.size(); ++d) {
    if (!operand.dims[d].reach) continue;
    for (Span& span : layout.cuts[d].spans) {
      span = fetched_span(span.range(), operand.shape[d], operand.dims[d].padding);
    }
  }
  return layout;
}

Layout natural_layout(const Layout& work, const Operand& operand) {
  Layout layout = reached_layout(work, operand);
  for (int d = 0; d < operand.shape.size(); ++d) {
    const Access& access = operand.dims[d];
    const Index extent = operand.shape[d];
    Cut& cut = layout.cuts[d];
    if (access.reach && extent == work.shape[access.loop]) {
      cut = work.cuts[access.loop];
    } else if (access.reach || !is_tiling(cut, extent)) {
      cut = cut_further(uncut(extent), work.mesh, cut.axes, work.split);
    }
  }
  return layout;
}

Layout as_written(Layout layout, const Layout& work, const Op& op, const Kernel& kernel,
                  Slot slot) {
  const Operand& result = op.operands[slot.operand];
  Dims reduced;
  for (int loop = 0; loop < op.loops.size(); ++loop) {
    const auto reads_loop = [&](Slot read) { return has_loop(op.operands[read.operand], loop); };
    if (!has_loop(result, loop) && !result.unrelated.contains(loop) &&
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
