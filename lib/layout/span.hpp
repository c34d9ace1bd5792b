#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/box.hpp"

// An *index* counts along a dimension of the whole tensor, and a *place* along the same dimension
// of one rank's local array.
namespace distop {

// Equal runs of indices, each `period` after the one before. The runs don't touch.
struct Pattern {
  Index start = 0;
  Index length = 0;  // of one run
  Index repeats = 1;
  Index period = 0;

  Index held() const { return length * repeats; }
  Range run(Index n) const { return {start + n * period, start + n * period + length}; }
  Range hull() const { return {start, run(repeats - 1).stop}; }
  Index index_at(Index place) const { return run(place / length).start + place % length; }
  // The places of those of its indices that lie within `range`.
  Range places_within(Range range) const;

  friend bool operator==(const Pattern&, const Pattern&) = default;
};

// Calls `visit(part, place)` for what a pattern holds at `places`: the end of a run, whole runs,
// and the start of another, as far as there are any.
template <typename Visit>
void for_each_part(const Pattern& pattern, Range places, Visit visit) {
  if (places.empty()) return;
  const Index length = pattern.length;
  const Range whole_runs{ceil_div(places.start, length), places.stop / length};
  const Range head{places.start, std::min(places.stop, whole_runs.start * length)};
  const Range tail{std::max(head.stop, whole_runs.stop * length), places.stop};
  if (!head.empty()) visit(Pattern{pattern.index_at(head.start), head.length()}, head.start);
  if (!whole_runs.empty()) {
    visit(Pattern{pattern.run(whole_runs.start).start, length, whole_runs.length(), pattern.period},
          head.stop);
  }
  if (!tail.empty()) visit(Pattern{pattern.index_at(tail.start), tail.length()}, tail.start);
}

// What a block holds of one dimension: an ordered list of ranges, none of which starts where the
// one before it stops. Regular ones are kept as a pattern, and a single one allocates nothing.
class Span {
 public:
  Span() = default;
  explicit Span(Range range) : first_{range.start, range.length()}, held_(range.length()) {}
  // Even an empty span has a start, which is `if_empty`.
  explicit Span(const std::vector<Pattern>& patterns, Index if_empty = 0);

  std::span<const Pattern> patterns() const {
    if (several_) return *several_;
    return {&first_, empty() ? 0U : 1U};
  }
  Index held() const { return held_; }
  bool empty() const { return held_ <= 0; }
  Index first() const { return first_.start; }
  bool is_range() const { return !several_ && first_.repeats == 1; }
  Range range() const {
    DISTOP_ASSERT(is_range(), "a span of several ranges is taken for one");
    return first_.hull();
  }
  Range hull() const;

  Index count_ranges() const;
  template <typename Visit>
  void for_each_range(Visit visit) const {
    for (const Pattern& pattern : patterns()) {
      for (Index n = 0; n < pattern.repeats; ++n) visit(pattern.run(n));
    }
  }

  Index index_at(Index place) const;
  // What it holds at `places`.
  Span select(const Span& places) const;
  // Calls `visit(places)` for its indices within `range`, as long as they ascend: so once at most,
  // unless it wraps round.
  template <typename Visit>
  void for_each_place_within(Range range, Visit visit) const {
    Range found;
    Index offset = 0;
    Index reached = first();
    for (const Pattern& pattern : patterns()) {
      if (pattern.start < reached && !found.empty()) visit(std::exchange(found, {}));
      const Range own = pattern.places_within(range);
      if (!own.empty())
        found = {found.empty() ? offset + own.start : found.start, offset + own.stop};
      offset += pattern.held();
      reached = pattern.hull().stop;
    }
    if (!found.empty()) visit(found);
  }
  Index count_within(Range range) const;

  friend bool operator==(const Span& a, const Span& b) {
    if (a.first_ != b.first_ || a.held_ != b.held_) return false;
    return a.several_ == b.several_ || std::ranges::equal(a.patterns(), b.patterns());
  }

 private:
  Pattern first_;
  Index held_ = 0;
  std::shared_ptr<const std::vector<Pattern>> several_;  // null where `first_` is all
};

// Each index of any of the ranges once, in ascending order.
Span union_of(std::vector<Range> ranges);

// Refuses the case if planning it would list more ranges of a dimension than fit in memory.
void require_few_ranges(Index count);

// Such as "0:3", "0:3+12:14", or "0:1+4:5+...+96:97".
std::string to_text(const Span& span);

}  // namespace distop
