#include "layout/cut.hpp"

namespace distop {
namespace {

// Patterns come only from a split, from groups, or from what windows over those read. So either the
// spans are disjoint, or they leave no gap before their end, and their count tells which.
Coverage coverage_of_patterns(const Cut& cut, Index extent) {
  Index end = 0;
  for (const Span& span : cut.spans) {
    if (!span.empty()) end = std::max(end, span.hull().stop);
  }
  Index left = end;
  for (const Span& span : cut.spans) {
    left -= span.held();
    if (left < 0) break;
  }
  return {.overlaps = (left < 0), .gaps = (left > 0 || end < extent)};
}

}  // namespace

Cut cut_further(Cut cut, const Mesh& mesh, const Dims& axes, Split split) {
  for (const Index axis : axes) {
    const Index parts = mesh.shape()[axis];
    std::vector<Span> finer;
    finer.reserve(cut.spans.size() * parts);
    Index listed = 0;
    for (const Span& span : cut.spans) {
      // A pattern is cut by another one run by run.
      if (!span.is_range() && !split.is_plain())
        listed += parts * std::min({split.count, span.held(), Index{1} << 40});
      require_few_ranges(listed);
      for (Index part = 0; part < parts; ++part) finer.push_back(part_of(span, parts, part, split));
    }
    cut.axes.push_back(axis);
    cut.spans = std::move(finer);
    split = split.next();
  }
  return cut;
}

Cut cut_anew(Index extent, const Mesh& mesh, const Dims& axes, const std::vector<Split>& own,
             Split otherwise) {
  if (own.empty()) return cut_further(uncut(extent), mesh, axes, otherwise);
  Cut cut = uncut(extent);
  for (int i = 0; i < axes.size(); ++i) cut = cut_further(std::move(cut), mesh, {axes[i]}, own[i]);
  cut.splits = own;
  return cut;
}

Cut cut_by_sizes(const Dims& axes, const std::vector<Index>& sizes) {
  Cut cut{axes, {}};
  Index start = 0;
  for (const Index size : sizes) {
    cut.spans.emplace_back(Range{start, start + size});
    start += size;
  }
  return cut;
}

bool is_tiling(const Cut& cut, Index extent) {
  Index next = 0;
  for (const Span& span : cut.spans) {
    if (span.first() != next || !span.is_range()) return false;
    next += span.held();
  }
  return next == extent;
}

Coverage coverage_of(const Cut& cut, Index extent) {
  if (is_tiling(cut, extent)) return {};
  std::vector<Range> ranges;
  for (const Span& span : cut.spans) {
    for (const Pattern& pattern : span.patterns()) {
      if (pattern.repeats > 1) return coverage_of_patterns(cut, extent);
      ranges.push_back(pattern.hull());
    }
  }
  std::ranges::sort(ranges, {}, &Range::start);
  Coverage coverage;
  Index reach = 0;
  for (const Range& range : ranges) {
    coverage.overlaps |= range.start < reach;
    coverage.gaps |= range.start > reach;
    reach = std::max(reach, range.stop);
  }
  coverage.gaps |= reach < extent;
  return coverage;
}

}  // namespace distop
