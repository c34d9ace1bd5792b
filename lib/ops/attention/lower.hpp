#pragma once

#include "plan/lower.hpp"

namespace distop {

// Brings the operands to the layouts of the step's algorithm, and meets the keys in its rounds.
// Only a ring has more than one.
Backward lower_attention(const StepContext& context);

}  // namespace distop
