#pragma once

#include "plan/op.hpp"

namespace distop {

// The operands from `first` on are sums for each sample and channel. This makes them sums for each
// sample and group of `size` channels. The kernels still see them by channel.
//
// The channels stay where they are, however they are cut. A rank holds the groups that it has any
// channel of, so only those that lie across ranks overlap, and only those travel.
void share_statistics_in_groups(Op& op, int first, Index size);

}  // namespace distop
