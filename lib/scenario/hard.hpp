#pragma once

#include "plan/plan.hpp"
#include "scenario/json.hpp"

// A case again, on data that shows more than the default does.
namespace distop {

// The hard fills that some input of the case can take and does not have.
std::vector<FillKind> hard_fills_for(const Plan& plan);

std::string hard_name(const std::string& plain, FillKind kind);
// The name of the case that a hard one was made from; for any other, its own.
std::string plain_name(const std::string& name);

// `json` is the plan's case.
Json with_hard_fill(Json json, const Plan& plan, FillKind kind);

}  // namespace distop
