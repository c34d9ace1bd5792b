#pragma once

#include <string>

#include "check/judge.hpp"

namespace distop {

// Judges the results that another program wrote into `folder`/results, from the inputs that were
// dumped into `folder`. It runs on one process.
Verdict check_against(const Plan& plan, Backend& backend, JudgeOptions options,
                      const std::string& folder);

// The file of one rank's block within a dump.
std::string block_file(const std::string& name, Index rank);

}  // namespace distop
