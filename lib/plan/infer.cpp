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
  if (unit == 1) return cut;
  for (Span& span : cut.spans) {
    std::vector<Pattern> groups;
    for (const auto& [start, length, repeats, period] : span.patterns()) {
      if (start % unit != 0 || length % unit != 0 || period % unit != 0) return std::nullopt;
      groups.push_back({start / unit, length / unit, repeats, period / unit});
    }
    span = Span(groups, span.first() / unit);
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
    std::vector<Split> splits;
    for (int i = 0; i < stated.axes.size(); ++i) {
      if (!unused.contains(stated.axes[i])) continue;
      axes.push_back(stated.axes[i]);
      if (!stated.splits.empty()) splits.push_back(stated.splits[i]);
    }
    if (axes.empty() || work.mesh.extent(axes) < least_parts) continue;
    std::optional<Cut> cut;
    if (work.mesh.extent(axes) == work.mesh.extent(stated.axes)) {
      cut = carried_over({axes, stated.spans, splits}, access, claim.layout->shape[d], work.shape);
    }
    work.cuts[access.loop] =
        cut ? *cut
            : cut_anew(work.shape[access.loop], work.mesh, axes, splits, claim.layout->split);
  }
}

// The same part of each of some groups.
Span grouped_span(const Span& groups, const Span& part, Index group_length) {
  std::vector<Pattern> patterns;
  if (part.held() == group_length) {
    for (const auto& [start, length, repeats, period] : groups.patterns())
      patterns.push_back(
          {start * group_length, length * group_length, repeats, period * group_length});
    return Span(patterns, groups.first() * group_length);
  }
  if (part.is_range()) {
    require_few_ranges(groups.count_ranges());
    groups.for_each_range([&](Range range) {
      patterns.push_back(
          {range.start * group_length + part.first(), part.held(), range.length(), group_length});
    });
    return Span(patterns, groups.first() * group_length + part.first());
  }
  require_few_ranges(groups.held() * std::ssize(part.patterns()));
  groups.for_each_range([&](Range range) {
    for (Index group = range.start; group < range.stop; ++group) {
      for (Pattern pattern : part.patterns()) {
        pattern.start += group * group_length;
        patterns.push_back(pattern);
      }
    }
  });
  return Span(patterns, groups.first() * group_length);
}

// How the work cuts an operand's dimension, before any reach.
Cut cut_of(const Layout& work, const Access& access) {
  const Cut& outer = work.cuts[access.loop];
  if (access.inner < 0) return outer;
  const Cut& inner = work.cuts[access.inner];
  Cut cut{joined(outer.axes, inner.axes), {}};
  for (const Span& groups : outer.spans) {
    for (const Span& part : inner.spans)
      cut.spans.push_back(grouped_span(groups, part, work.shape[access.inner]));
  }
  if (outer.splits.empty() && inner.splits.empty()) return cut;
  for (const Cut* each : {&outer, &inner}) {
    for (int i = 0; i < each->axes.size(); ++i)
      cut.splits.push_back(each->splits.empty() ? work.split : each->splits[i]);
  }
  return cut;
}

bool needs_one_range(const Op& op, int loop) {
  const auto slides_along_it = [&](const Operand& operand) {
    for (int d = 0; d < operand.shape.size(); ++d) {
      if (operand.dims[d].loop == loop && slides(operand, d, op.loops)) return true;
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

// A reach that keeps the length and both ends in their places is the identity.
bool slides(const Operand& operand, int d, const Dims& loops) {
  const Access& access = operand.dims[d];
  if (!access.reach) return false;
  const Index n = loops[access.loop];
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
  Layout layout = replicated(work.mesh, operand.shape);
  layout.split = work.split;
  for (int d = 0; d < operand.shape.size(); ++d) {
    const Access& access = operand.dims[d];
    if (access.loop < 0) continue;
    layout.cuts[d] = cut_of(work, access);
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
  Layout layout = replicated(work.mesh, operand.shape);
  layout.split = work.split;
  for (int d = 0; d < operand.shape.size(); ++d) {
    const Access& access = operand.dims[d];
    if (access.loop < 0) continue;
    const Index extent = operand.shape[d];
    Cut& cut = layout.cuts[d];
    cut = cut_of(work, access);
    const bool changes_length = access.reach && extent != work.shape[access.loop];
    const bool cuts_groups =
        access.inner >= 0 && work.cuts[access.inner].spans.size() > 1 && !is_tiling(cut, extent);
    if (changes_length || cuts_groups)
      cut = cut_anew(extent, work.mesh, cut.axes, cut.splits, work.split);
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
