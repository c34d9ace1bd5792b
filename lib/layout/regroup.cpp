#include "layout/regroup.hpp"

namespace distop {
namespace {

// The same part of each of some groups.
Span grouped_span(const Span& groups, const Span& part, Index group_length) {
  const Index first = groups.first() * group_length;
  std::vector<Pattern> patterns;
  if (groups.empty()) return Span(patterns, first);
  if (part.held() == group_length) {
    for (const auto& [start, length, repeats, period] : groups.patterns())
      patterns.push_back(
          {start * group_length, length * group_length, repeats, period * group_length});
    return Span(patterns, first);
  }
  if (part.is_range()) {
    require_few_ranges(groups.count_ranges());
    groups.for_each_range([&](Range range) {
      patterns.push_back(
          {range.start * group_length + part.first(), part.held(), range.length(), group_length});
    });
    return Span(patterns, first + part.first());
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
  return Span(patterns, first);
}

// By axis; none if they all follow their layout's. A plain cut within groups is a strided one.
std::vector<Split> splits_within(const Cut& outer, const Cut& inner) {
  const Index groups = outer.longest();
  const bool is_strided = groups > 1 && inner.spans.size() > 1;
  if (outer.splits.empty() && inner.splits.empty() && !is_strided) return {};
  std::vector<Split> splits;
  for (const Cut* cut : {&outer, &inner}) {
    for (int i = 0; i < cut->axes.size(); ++i)
      splits.push_back(cut->splits.empty() ? Split{Split::chunk} : cut->splits[i]);
  }
  if (is_strided && splits[outer.axes.size()].is_plain())
    splits[outer.axes.size()] = {Split::strided, groups};
  return splits;
}

// The indices that a span of the flat dimension has along one of `extent`, whose step is `stride`.
Span projected(const Span& span, Index stride, Index extent) {
  std::vector<Range> ranges;
  const auto include = [&](Range range) {
    if (ranges.empty() || ranges.back() != range) ranges.push_back(range);
  };
  span.for_each_range([&](Range range) {
    const Index first = range.start / stride;
    const Index length = std::min((range.stop - 1) / stride - first + 1, extent);
    const Index start = first % extent;
    include({start, std::min(start + length, extent)});
    if (start + length > extent) include({0, start + length - extent});
  });
  return union_of(std::move(ranges));
}

// The parts of a flat cut, each seen along every dimension. A part is a block of those dimensions
// if it holds as many elements as the product of its projections does.
class Projections {
 public:
  Projections(const Mesh& mesh, const Cut& cut, const Dims& extents)
      : cut_(&cut), extents_(extents) {
    for (const Index axis : cut.axes) grid_.push_back(mesh.shape()[axis]);
    const Dims strides = row_major_strides(extents);
    Index listed = 0;
    for (const Span& span : cut.spans) {
      listed += span.count_ranges();
      require_few_ranges(listed);
      std::vector<Span>& own = by_part_.emplace_back();
      for (int d = 0; d < extents.size(); ++d)
        own.push_back(projected(span, strides[d], extents[d]));
    }
  }

  // That along which the parts differ when only the ith axis does. If only one of them holds
  // anything, any will do.
  int dim_cut_by(int i) const {
    const Index step = row_major_strides(grid_)[i];
    for (Index part = 0; part < std::ssize(by_part_); ++part) {
      if (part / step % grid_[i] == 0 || is_empty(part) || is_empty(part - step)) continue;
      const auto differing = std::ranges::mismatch(by_part_[part], by_part_[part - step]).in1;
      if (differing != by_part_[part].end())
        return static_cast<int>(differing - by_part_[part].begin());
    }
    return static_cast<int>(std::ranges::max_element(extents_) - extents_.begin());
  }

  // Dimension d, as those of the flat cut's axes whose places in it are `own` cut it.
  std::optional<Cut> cut_along(int d, const Dims& own) const {
    if (own.empty()) return uncut(extents_[d]);
    const Mesh grid(grid_);
    Cut cut{{}, std::vector<Span>(grid.extent(own))};
    for (Index part = 0; part < std::ssize(by_part_); ++part) {
      if (is_empty(part)) continue;
      Span& span = cut.spans[grid.place(own, grid.coordinates(part))];
      if (!span.empty() && span != by_part_[part][d]) return std::nullopt;
      span = by_part_[part][d];
    }
    Index next = 0;
    for (Span& span : cut.spans) {
      if (span.empty()) span = Span(Range{next, next});
      next = span.hull().stop;
    }
    const bool has_pieces = cut.has_pieces();
    for (const Index i : own) {
      cut.axes.push_back(cut_->axes[i]);
      if (cut_->splits.empty()) continue;
      const Split split = cut_->splits[i];
      cut.splits.push_back(split.kind == Split::strided && !has_pieces ? split.next() : split);
    }
    return cut;
  }

  bool are_blocks_of(const std::vector<Cut>& cuts, const std::vector<Dims>& own) const {
    const Mesh grid(grid_);
    for (Index part = 0; part < std::ssize(by_part_); ++part) {
      Index held = 1;
      for (std::size_t d = 0; d < cuts.size(); ++d)
        held *= cuts[d].spans[grid.place(own[d], grid.coordinates(part))].held();
      if (held != cut_->spans[part].held()) return false;
    }
    return true;
  }

 private:
  bool is_empty(Index part) const { return cut_->spans[part].empty(); }

  const Cut* cut_;
  Dims extents_;
  Dims grid_;  // the lengths of the cut's axes
  std::vector<std::vector<Span>> by_part_;
};

}  // namespace

Cut flattened(std::span<const Cut> cuts, const Dims& extents) {
  if (cuts.empty()) return uncut(1);
  Cut outer = cuts[0];
  for (int d = 1; d < extents.size(); ++d) {
    const Cut& inner = cuts[d];
    Cut both{joined(outer.axes, inner.axes), {}, splits_within(outer, inner)};
    Index listed = 0;
    for (const Span& groups : outer.spans) {
      for (const Span& part : inner.spans) {
        both.spans.push_back(grouped_span(groups, part, extents[d]));
        listed += std::ssize(both.spans.back().patterns());
        require_few_ranges(listed);
      }
    }
    outer = std::move(both);
  }
  return outer;
}

std::optional<std::vector<Cut>> unflattened(const Mesh& mesh, const Cut& cut, const Dims& extents,
                                            std::optional<int> only) {
  if (extents.size() == 1) return std::vector{cut};
  if (extents.empty() || volume(extents) == 0) return std::nullopt;
  const Projections projections(mesh, cut, extents);
  std::vector<Dims> own(extents.size());
  for (int i = 0; i < cut.axes.size(); ++i)
    own[only ? *only : projections.dim_cut_by(i)].push_back(i);
  std::vector<Cut> cuts;
  for (int d = 0; d < extents.size(); ++d) {
    std::optional<Cut> along = projections.cut_along(d, own[d]);
    if (!along) return std::nullopt;
    cuts.push_back(std::move(*along));
  }
  if (!projections.are_blocks_of(cuts, own)) return std::nullopt;
  return cuts;
}

Cut rolled(Cut cut, Index extent, Index shift) {
  if (extent == 0) return cut;
  shift -= floor_div(shift, extent) * extent;
  const Index turn = extent - shift;  // the index that lands on 0
  for (Span& span : cut.spans) {
    std::vector<Pattern> moved;
    for (const Pattern& pattern : span.patterns()) {
      for (const Range side : {Range{0, turn}, Range{turn, extent}}) {
        for_each_part(pattern, pattern.places_within(side), [&](Pattern part, Index) {
          part.start += part.start < turn ? shift : -turn;
          moved.push_back(part);
        });
      }
    }
    span = Span(moved, span.first());
  }
  return cut;
}

}  // namespace distop
