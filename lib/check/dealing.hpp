#pragma once

#include "check/holdings.hpp"

// Who judges which tile.
namespace distop {

using Evaluators = std::vector<std::unique_ptr<reference::Evaluator>>;

// The processes whose number is the same as this one's, modulo `teams`.
reference::Team team_among(Courier& courier, int teams);

// Cuts a value into tiles that suit `evaluators` and that may hold at least `size` elements, and
// visits this process's. All processes call it. Where the tiles are fewer than the processes, a
// team visits each.
void for_each_own_tile(
    Courier& courier, const Holdings& held, const Evaluators& evaluators, Index size,
    const std::function<void(const reference::Patch&, const reference::Team&)>& visit);

}  // namespace distop
