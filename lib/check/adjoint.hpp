#pragma once

#include "check/judge.hpp"

namespace distop {

// All processes call these, and the root gets the checks. Both overwrite the plan's values.

// <J v, dy> against <v, dx> for each differentiable input. `judge` is null except on the root.
std::vector<Check> test_inputs(Executor& executor, const Judge* judge);

// The same for each movement alone, on small whole numbers, so that the two sides are equal.
std::vector<Check> test_movements(Executor& executor);

}  // namespace distop
