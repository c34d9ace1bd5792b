#pragma once

#include "check/subject/block_reader.hpp"

// Who judges which tile.
namespace distop {

using Evaluators = std::vector<std::unique_ptr<reference::Evaluator>>;

// Cuts a value into tiles that suit `evaluators` and that may hold at least `size` elements, and
// visits this judge's. All judges call it. Where the tiles are fewer than the judges, a
// team visits each.
void for_each_own_tile(
    Subject& subject, const BlockReader& held, const Evaluators& evaluators, Index size,
    const std::function<void(const reference::Patch&, const reference::Team&)>& visit);

}  // namespace distop
