#pragma once

#include "scenario/catalogue.hpp"
#include "settings.hpp"

namespace distop {

// The case that --op describes, with --shape and the flags of its layouts.
Document inline_case(const Settings& settings);
// From "2,4" or "dp=2,tp=4", as a scenario has it.
Json mesh_of_flag(const std::string& text);

}  // namespace distop
