#pragma once

#include "scenario/catalogue.hpp"
#include "search/trial_case.hpp"

namespace distop {

// One of a subject's `cases`.
struct StatedCase {
  std::string name;
  std::optional<TrialCase> trial;
  std::string why_left_out;  // if there is none
};

// The smallest first. It fails for a scenario that cannot be read or planned.
std::vector<StatedCase> stated_cases(const Declaration& declaration, std::uint64_t seed);

}  // namespace distop
