#pragma once

#include "check/verdict.hpp"

namespace distop {

// Whether the case only moves or adds data that any rank can make again from its index, and is
// large enough that gathering it would matter.
bool is_checked_in_place(const Plan& plan, double fewest_elements);

// Each process compares its own blocks. All processes call it, and the root gets the checks.
std::vector<Check> check_in_place(Executor& executor);

}  // namespace distop
