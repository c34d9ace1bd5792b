#pragma once

#include "check/expected/hidden_values.hpp"

namespace distop {

struct Failure {
  Result result;
  Check* check;
  const Allowance* hidden;  // may be null
};

// Gives each failure's check its likely cause, where a hypothesis fits the values. It needs whole
// tensors, and the subject's blocks as they were judged.
void diagnose(CaseReference& reference, Backend& backend, const JudgeOptions& options,
              const std::vector<Failure>& failures);

}  // namespace distop
