#include "layout/span.hpp"

#include "core/error.hpp"
#include "core/text.hpp"

namespace distop {
namespace {

// Makes `run` a further repeat of the last pattern, or the third of a new one.
bool continue_pattern(std::vector<Pattern>& list, const Pattern& run) {
  if (list.empty() || run.repeats > 1 || run.length != list.back().length) return false;
  Pattern& last = list.back();
  const Index step = run.start - last.run(last.repeats - 1).start;
  if (last.repeats > 1) {
    last.repeats += step == last.period ? 1 : 0;
    return step == last.period;
  }
  if (list.size() < 2 || step <= run.length) return false;
  Pattern& before = list[list.size() - 2];
  if (before != Pattern{last.start - step, run.length}) return false;
  before = {before.start, run.length, 3, step};
  list.pop_back();
  return true;
}

void append_pattern(std::vector<Pattern>& list, Pattern next) {
  if (next.length <= 0 || next.repeats <= 0) return;
  if (next.repeats == 1 || next.period == next.length) next = {next.start, next.held()};
  if (list.empty() || list.back().hull().stop != next.start) {
    if (!continue_pattern(list, next)) list.push_back(next);
    return;
  }
  // The two runs that touch leave their patterns and become one.
  const Pattern last = list.back();
  list.pop_back();
  append_pattern(list, {last.start, last.length, last.repeats - 1, last.period});
  append_pattern(list, {last.run(last.repeats - 1).start, last.length + next.length});
  append_pattern(list, {next.start + next.period, next.length, next.repeats - 1, next.period});
}

std::string range_text(Range range) { return fmt::format("{}:{}", range.start, range.stop); }

}  // namespace

Range Pattern::places_within(Range range) const {
  const auto count_below = [&](Index index) {
    const Index distance = std::clamp(index, start, hull().stop) - start;
    if (repeats == 1) return distance;
    return distance / period * length + std::min(distance % period, length);
  };
  return {count_below(range.start), count_below(range.stop)};
}

Span::Span(const std::vector<Pattern>& patterns, Index if_empty) : first_{if_empty, 0} {
  std::vector<Pattern> list;
  for (const Pattern& pattern : patterns) append_pattern(list, pattern);
  for (const Pattern& pattern : list) held_ += pattern.held();
  if (!list.empty()) first_ = list[0];
  if (list.size() > 1) several_ = std::make_shared<const std::vector<Pattern>>(std::move(list));
}

Range Span::hull() const {
  Range all = first_.hull();
  for (const Pattern& pattern : patterns()) all = hull_of(all, pattern.hull());
  return all;
}

Index Span::count_ranges() const {
  Index count = 0;
  for (const Pattern& pattern : patterns()) count += pattern.repeats;
  return count;
}

Index Span::index_at(Index place) const {
  for (const Pattern& pattern : patterns()) {
    if (place < pattern.held()) return pattern.index_at(place);
    place -= pattern.held();
  }
  return hull().stop;
}

Span Span::select(const Span& places) const {
  if (is_range() && places.is_range())
    return Span(Range{first() + places.first(), first() + places.range().stop});
  std::vector<Pattern> chosen;
  if (is_range()) {
    chosen.assign(places.patterns().begin(), places.patterns().end());
    for (Pattern& pattern : chosen) pattern.start += first();
    return Span(chosen);
  }
  require_few_ranges(places.count_ranges());
  const Pattern* pattern = patterns().data();
  Index offset = 0;  // of that pattern's first place
  places.for_each_range([&](Range range) {
    DISTOP_ASSERT(range.start >= offset && range.stop <= held_, "places descend, or lie outside");
    for (;; ++pattern) {
      const Range own = clip({range.start - offset, range.stop - offset}, {0, pattern->held()});
      for_each_part(*pattern, own, [&](const Pattern& part, Index) { chosen.push_back(part); });
      if (range.stop <= offset + pattern->held()) return;
      offset += pattern->held();
    }
  });
  return Span(chosen, hull().stop);
}

Index Span::count_within(Range range) const {
  Index count = 0;
  for_each_place_within(range, [&](Range places) { count += places.length(); });
  return count;
}

Span union_of(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::start);
  std::vector<Pattern> runs;
  for (const Range& range : ranges) {
    const Index start = runs.empty() ? range.start : std::max(range.start, runs.back().hull().stop);
    if (range.stop > start) runs.push_back({start, range.stop - start});
  }
  return Span(runs);
}

void require_few_ranges(Index count) {
  constexpr Index most = Index{1} << 25;
  if (count <= most) return;
  fail(Code::too_large, "",
       "the layouts cut a dimension into too many pieces: the plan would list more than {}. "
       "Use longer runs, fewer ranks or a shorter dimension.",
       most);
}

std::string to_text(const Span& span) {
  constexpr Index most_listed = 4;
  if (span.is_range()) return range_text(span.range());
  Words ranges;
  const Index count = span.count_ranges();
  const Index listed = count > most_listed ? 2 : count;
  for (const Pattern& pattern : span.patterns()) {
    for (Index n = 0; n < pattern.repeats && std::ssize(ranges) < listed; ++n)
      ranges.push_back(range_text(pattern.run(n)));
  }
  const Pattern& last = span.patterns().back();
  if (listed < count) ranges.insert(ranges.end(), {"...", range_text(last.run(last.repeats - 1))});
  return join(ranges, "+");
}

}  // namespace distop
