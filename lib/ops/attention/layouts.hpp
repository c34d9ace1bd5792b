#pragma once

#include <vector>

#include "layout/move.hpp"
#include "ops/attention/mask.hpp"

// Where attention's operands lie while it works. The work is a layout of [batch, heads, queries],
// and the keys' layouts here are of [batch, key heads, keys]: widths are never cut.
namespace distop {

constexpr int heads_dim = 1;
constexpr int sequence_dim = 2;

Layout with_width(Layout layout, Index width);

// Ulysses: the axes that cut the queries cut the heads instead.
Layout by_heads(Layout work);

// The key heads that these query heads read, where `group` of them share one.
Span key_heads_of(const Span& heads, Index group);

// Each rank has the keys that its queries see. Blocks may overlap, along the heads too.
Layout gathered_keys(const Layout& work, const Dims& k, const AttentionMask& mask);

// The ring goes round the ranks that share out the queries. In round r, the one at place i has the
// block that started at i - r, until no rank that is still to get it would see any of it:
//
//   causal, contiguous    place   0  1  2  3
//                         round 0 a  b  c  d
//                               1 .  a  b  c
//                               2 .  .  a  b
//                               3 .  .  .  a
//
// These are the rounds' layouts. In the first, keys are cut as in `k` if the same axes cut them.
std::vector<Layout> ring_of_keys(const Layout& work, const Layout& k, const AttentionMask& mask);

// `keys` without the blocks that their ranks only pass on.
Layout only_seen(Layout keys, const Layout& work, const AttentionMask& mask);

// The scores of the busiest part of a cut of the queries, over the mean.
double imbalance_of(const Cut& queries, Index keys, const AttentionMask& mask);

}  // namespace distop
