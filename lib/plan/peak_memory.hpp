#pragma once

#include <vector>

#include "plan/plan.hpp"

namespace distop {

// In bytes. A block that lies in another takes no memory of its own.
struct MemoryUse {
  std::vector<double> peak_by_rank;
  // The most that any rank needs for the values which that step's stages use.
  std::vector<double> peak_by_step;
  // By stage, and for a move by position in its target: whether its two ends share memory there.
  std::vector<std::vector<bool>> is_in_place;
};

MemoryUse memory_use_of(const Plan& plan);

}  // namespace distop
