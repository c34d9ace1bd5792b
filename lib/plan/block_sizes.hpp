#pragma once

#include <vector>

#include "plan/plan.hpp"

namespace distop {

// Over all ranks.
double total_elements(const Value& value);
double largest_block_bytes(const Value& value);
// By position.
std::vector<double> block_bytes(const Value& value);

}  // namespace distop
