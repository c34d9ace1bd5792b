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

// A zigzag's two runs are counted one by one, and so exactly.
template <typename Visit>
void for_each_piece(const Span& span, Visit visit) {
  for (const Pattern& pattern : span.patterns()) {
    if (pattern.repeats > 2) {
      visit(pattern);
      continue;
    }
    for (Index n = 0; n < pattern.repeats; ++n)
      visit(Pattern{pattern.run(n).start, pattern.length});
  }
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
  seen_before_ = {0};
  for (const double length : params["documents"].numbers) {
    const Range document{end, end + static_cast<Index>(length)};
    end = document.stop;
    document_ends_.push_back(end);
    seen_before_.push_back(seen_before_.back() + count_in_document(document, document));
  }
}

Index AttentionMask::documents_before(Index token) const {
  return std::ranges::upper_bound(document_ends_, token) - document_ends_.begin();
}

Range AttentionMask::document_of(Index query) const {
  if (document_ends_.empty()) return {0, keys_};
  const Index number = documents_before(query);
  return {number == 0 ? 0 : document_ends_[number - 1], document_ends_[number]};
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

double AttentionMask::count_in_document(Range queries, Range keys) const {
  const Range seen = clip(keys, keys_of(queries));
  if (seen.empty()) return 0;
  // Both counts may be huge, so rounding could leave nothing of their difference.
  return std::max(count_up_to(queries, seen, ahead_) - count_up_to(queries, seen, -behind_ - 1),
                  1.0);
}

double AttentionMask::count_seen(Range queries, Range keys) const {
  if (document_ends_.empty()) return count_in_document(queries, keys);
  // A document with both queries and keys lies within both ranges, unless it is the first or last.
  const Index first_token = std::max(queries.start, keys.start);
  const Index last_token = std::min(queries.stop, keys.stop) - 1;
  const Index first = documents_before(first_token);
  const Index last = documents_before(last_token);
  if (first > last) return 0;
  const double count = count_in_document(clip(queries, document_of(first_token)), keys);
  if (first == last) return count;
  return count + (seen_before_[last] - seen_before_[first + 1]) +
         count_in_document(clip(queries, document_of(last_token)), keys);
}

// Runs of one period keep their distances, which a narrow window may not span.
bool AttentionMask::may_see(const Pattern& queries, const Pattern& keys) const {
  if (queries.repeats == 1 || keys.repeats == 1 || queries.period != keys.period) return true;
  const Index least = keys.start - (queries.run(0).stop - 1);
  const Index most = keys.run(0).stop - 1 - queries.start;
  return least + ceil_div(-behind_ - most, keys.period) * keys.period <= ahead_;
}

double AttentionMask::count_seen(const Span& queries, const Span& keys) const {
  double count = 0;
  for_each_piece(queries, [&](const Pattern& asking) {
    for_each_piece(keys, [&](const Pattern& offered) {
      if (!may_see(asking, offered)) return;
      count += density_of(asking) * density_of(offered) * count_seen(asking.hull(), offered.hull());
    });
  });
  return count;
}

}  // namespace distop
