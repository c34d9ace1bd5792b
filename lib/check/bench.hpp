#pragma once

#include "check/verdict.hpp"

namespace distop {

// Runs the plan's step many times. All processes call it, and the root gets the figures.
Timing time_steps(Executor& executor);

// Every process's stage times for one step, on the root, counted from a common start.
std::vector<StageTime> trace_step(Executor& executor);

}  // namespace distop
