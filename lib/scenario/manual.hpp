#pragma once

#include <string>

#include "ops/registry.hpp"
#include "scenario/json.hpp"

// What the parser's own description of the ops says to people and to editors.
namespace distop {

Json example_of(const OpInfo& op);
std::string ops_overview();
std::string op_details(const OpInfo& op);
Json scenario_schema();

}  // namespace distop
