#include "ops/attention/layouts.hpp"

#include "core/error.hpp"

namespace distop {
namespace {

// With the sequence still uncut.
Layout keys_by_heads(const Layout& work, const Dims& k) {
  Layout keys = replicated(work.mesh, k.slice(0, 3));
  keys.cuts[0] = work.cuts[0];
  const Index group = work.shape[heads_dim] / std::max<Index>(k[heads_dim], 1);
  keys.cuts[heads_dim] = {work.cuts[heads_dim].axes, {}};
  for (const Span& heads : work.cuts[heads_dim].spans)
    keys.cuts[heads_dim].spans.push_back(key_heads_of(heads, group));
  return keys;
}

Cut first_blocks_of_ring(const Layout& work, const Layout& k) {
  const Cut& queries = work.cuts[sequence_dim];
  const Index length = k.shape[sequence_dim];
  if (k.mesh == work.mesh && k.cuts[sequence_dim].axes == queries.axes) return k.cuts[sequence_dim];
  if (length == work.shape[sequence_dim]) return queries;
  return cut_anew(length, work.mesh, queries.axes, queries.splits, work.split);
}

}  // namespace

Layout with_width(Layout layout, Index width) {
  layout.shape.push_back(width);
  layout.cuts.push_back(uncut(width));
  return layout;
}

Layout by_heads(Layout work) {
  const Dims axes = work.cuts[sequence_dim].axes;
  if (axes.empty()) return work;
  work.cuts[sequence_dim] = uncut(work.shape[sequence_dim]);
  work.cuts[heads_dim] = cut_further(work.cuts[heads_dim], work.mesh, axes, {Split::balanced});
  work.cuts[heads_dim].splits.clear();
  return work;
}

Span key_heads_of(const Span& heads, Index group) {
  if (group == 1) return heads;
  require_few_ranges(heads.count_ranges());
  std::vector<Range> read;
  heads.for_each_range([&](Range range) {
    read.push_back({range.start / group, ceil_div(range.stop, group)});
  });
  return union_of(std::move(read));
}

Layout gathered_keys(const Layout& work, const Dims& k, const AttentionMask& mask) {
  Layout keys = keys_by_heads(work, k);
  keys.cuts[sequence_dim] = {work.cuts[sequence_dim].axes, {}};
  const std::vector<Span>& parts = work.cuts[sequence_dim].spans;
  double copies = 0;  // of the keys
  for (const Span& queries : parts) {
    const Span& seen = keys.cuts[sequence_dim].spans.emplace_back(mask.keys_of(queries));
    copies +=
        static_cast<double>(seen.held()) / static_cast<double>(std::max<Index>(k[sequence_dim], 1));
  }
  // The plan lists each pair of parts between which keys travel.
  constexpr double most_pairs = 2048.0 * 2048;
  if (copies * static_cast<double>(parts.size()) > most_pairs) {
    fail(Code::too_large, "params.algorithm",
         "{} ranks share this sequence, and at most 2048 can gather all of each other's keys.",
         parts.size());
  }
  return keys;
}

std::vector<Layout> ring_of_keys(const Layout& work, const Layout& k, const AttentionMask& mask) {
  // The plan has a block for each place in each round.
  constexpr Index longest_ring = 1024;
  const std::vector<Span>& queries = work.cuts[sequence_dim].spans;
  const Index places = std::ssize(queries);
  if (places > longest_ring) {
    fail(Code::too_large, "params.algorithm",
         "a ring has at most {} ranks, and {} share this sequence.", longest_ring, places);
  }
  std::vector<Layout> rounds{keys_by_heads(work, k.shape)};
  const Cut first = rounds[0].cuts[sequence_dim] = first_blocks_of_ring(work, k);
  Layout with_none = rounds[0];
  with_none.cuts[sequence_dim] = {first.axes, std::vector<Span>(places)};
  for (Index owner = 0; owner < places; ++owner) {
    const Span& block = first.spans[owner];
    Index last = places - 1;
    while (last > 0 && mask.count_seen(queries[(owner + last) % places], block) == 0) --last;
    if (last >= std::ssize(rounds)) rounds.resize(last + 1, with_none);
    for (Index round = 1; round <= last; ++round)
      rounds[round].cuts[sequence_dim].spans[(owner + round) % places] = block;
  }
  return rounds;
}

Layout only_seen(Layout keys, const Layout& work, const AttentionMask& mask) {
  std::vector<Span>& blocks = keys.cuts[sequence_dim].spans;
  for (std::size_t place = 0; place < blocks.size(); ++place) {
    if (mask.count_seen(work.cuts[sequence_dim].spans[place], blocks[place]) == 0)
      blocks[place] = {};
  }
  return keys;
}

double imbalance_of(const Cut& queries, Index keys, const AttentionMask& mask) {
  double most = 0;
  double total = 0;
  for (const Span& part : queries.spans) {
    const double scores = mask.count_seen(part, Span(Range{0, keys}));
    most = std::max(most, scores);
    total += scores;
  }
  return total > 0 ? most / total * static_cast<double>(queries.spans.size()) : 1;
}

}  // namespace distop
