#pragma once

#include "plan/cost_model.hpp"

namespace distop {

// What in a plan is valid, but probably not what was meant.
Words warnings_of(const Plan& plan, const Costs& costs);

}  // namespace distop
