#pragma once

#include <vector>

#include "layout/move.hpp"

namespace distop {

// The moves, in order, that take a tensor from one layout to another. It is one move unless that
// would send too much: a sum for several replicas is formed once, in pieces, and then shared (so
// replicas also agree to the bit), and large groups go in rounds of a tree.
std::vector<Move> route(const LayoutPtr& from, const LayoutPtr& to, Index element_size);

}  // namespace distop
