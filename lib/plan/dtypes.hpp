#pragma once

#include "plan/graph.hpp"

namespace distop {

// Gives each tensor, each gradient and each step its dtype. It refuses operands that do not fit
// each other or their op: no dtype is ever promoted.
void settle_dtypes(Plan& plan, const std::vector<Placement>& placements);

}  // namespace distop
