#pragma once

#include "runtime/executor.hpp"

namespace distop {

// In seconds, for the slowest process.
struct StageCost {
  Direction direction;
  Index stage;
  double busy;  // computing, or packing and unpacking
  double waiting;
};

struct Timing {
  double forward_ms = 0;
  double backward_ms = 0;
  double step_ms = 0;
  Index repeats = 0;
  std::vector<StageCost> stages;
  // What one process reaches on a large matrix product and on a large copy, per second.
  double peak_flops = 0;
  double peak_bytes = 0;
};

// Runs the plan's step many times. All processes call it, and the root gets the figures.
Timing time_steps(Executor& executor);

// Every process's stage times for the step that `run` makes, on the root, counted from a common
// start.
std::vector<StageTime> trace_step(Executor& executor, const std::function<void()>& run);

}  // namespace distop
