#include "ops/attention/mask.hpp"

#include "core/error.hpp"

namespace distop {
namespace {

// Of the pairs of a query i and a key j, those with j <= i + ahead.
double count_up_to(Range queries, Range keys, Index ahead) {
  const Range all = clip({keys.stop - 1 - ahead, queries.stop}, queries);
  const Range some = clip({keys.start - ahead, all.start}, queries);
  const auto of_first = static_cast<double>(some.start + ahead + 1 - keys.start);
  const auto rows = static_cast<double>(some.length());
  return rows * (of_first + (rows - 1) / 2) +
         static_cast<double>(all.length()) * static_cast<double>(keys.length());
}

double density_of(const Pattern& pattern) {
  return static_cast<double>(pattern.held()) / static_cast<double>(pattern.hull().length());
}

}  // namespace

AttentionMask::AttentionMask(const Params& params, Index queries, Index keys)
    : keys_(keys), behind_(queries), ahead_(params["causal"].flag() ? 0 : keys) {
  if (params.has("window")) {
    behind_ = std::min(behind_, params["window"].integer() - 1);
    ahead_ = std::min(ahead_, params["window"].integer() - 1);
  }
  if (!params.has("documents")) return;
  if (queries != keys) {
    fail(Code::bad_value, "params.documents",
         "need as many queries as keys, but there are {} queries and {} keys.", queries, keys);
  }
  double total = 0;  // which may be beyond an Index
  for (const double length : params["documents"].numbers) total += length;
  if (total != static_cast<double>(keys)) {
    fail(Code::bad_value, "params.documents",
         "the lengths add up to {:.0f}, but the sequence has {} tokens.", total, keys);
  }
  Index end = 0;
  for (const double length : params["documents"].numbers) {
    end += static_cast<Index>(length);
    document_ends_.push_back(end);
  }
}

Range AttentionMask::document_of(Index query) const {
  if (document_ends_.empty()) return {0, keys_};
  const auto end = std::ranges::upper_bound(document_ends_, query);
  return {end == document_ends_.begin() ? 0 : *(end - 1), *end};
}

Range AttentionMask::keys_of(Range queries) const {
  if (queries.empty()) return {};
  return clip({queries.start - behind_, queries.stop + ahead_},
              {document_of(queries.start).start, document_of(queries.stop - 1).stop});
}

Span AttentionMask::keys_of(const Span& queries) const {
  std::vector<Range> seen;
  for (const Pattern& pattern : queries.patterns()) {
    // If the last run still sees the first one's keys, no key between them is left out.
    if (keys_of(pattern.run(pattern.repeats - 1)).start <= keys_of(pattern.run(0)).stop) {
      seen.push_back(keys_of(pattern.hull()));
      continue;
    }
    require_few_ranges(std::ssize(seen) + pattern.repeats);
    for (Index n = 0; n < pattern.repeats; ++n) seen.push_back(keys_of(pattern.run(n)));
  }
  return union_of(std::move(seen));
}

std::vector<Range> AttentionMask::places_seen(const Span& queries, const Span& keys) const {
  std::vector<Range> places;
  places.reserve(queries.held());
  queries.for_each_range([&](Range range) {
    for (Index query = range.start; query < range.stop; ++query) {
      Range& found = places.emplace_back();
      keys.for_each_place_within(keys_of(Range{query, query + 1}), [&](Range own) { found = own; });
    }
  });
  return places;
}

double AttentionMask::count_seen(Range queries, Range keys) const {
  double count = 0;
  while (!queries.empty()) {
    const Range document = document_of(queries.start);
    const Range own = document_ends_.empty() ? queries : clip(queries, document);
    const Range seen = clip(keys, keys_of(own));
    // Both counts may be huge, so rounding could leave nothing of their difference.
    if (!seen.empty())
      count += std::max(count_up_to(own, seen, ahead_) - count_up_to(own, seen, -behind_ - 1), 1.0);
    queries.start = own.stop;
  }
  return count;
}

double AttentionMask::count_seen(const Span& queries, const Span& keys) const {
  double count = 0;
  for (const Pattern& asking : queries.patterns()) {
    for (const Pattern& offered : keys.patterns())
      count += density_of(asking) * density_of(offered) * count_seen(asking.hull(), offered.hull());
  }
  return count;
}

}  // namespace distop
