#pragma once

#include "plan/plan.hpp"
#include "scenario/json.hpp"

// A case again, on data that shows more than the default does.
namespace distop {

// The hard fills that some input of the case can take and does not have.
std::vector<FillKind> hard_fills_for(const Plan& plan);

// `json` is the plan's case.
Json with_hard_fill(Json json, const Plan& plan, FillKind kind);

}  // namespace distop
