#pragma once

#include "check/expected/case_reference.hpp"

// Hypotheses that are tested by running the reference again, with the mistake in it.
namespace distop {

// Each predicts the values of the results.
std::vector<Mistake> common_mistakes(const CaseReference& reference, const JudgeOptions& options);

// Each has a NaN wherever a rank's part of a row is all -inf, and so shows what such a NaN reaches.
std::vector<Mistake> masked_blocks(CaseReference& reference);

// The nth way to break all ties; none if no op of the case can have any.
std::optional<Mistake> broken_ties(CaseReference& reference, int n);

}  // namespace distop
