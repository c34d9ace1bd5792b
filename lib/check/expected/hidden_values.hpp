#pragma once

#include "check/expected/case_reference.hpp"

// Where a subject hides a value between two steps, the reference's own value goes on in its place.
namespace distop {

// Makes the reference's value of a result the one that later steps read.
void assume_expected(CaseReference& reference, const Result& result);

// The subject's hidden values differ from those by up to their bounds, and that reaches its
// results. This is how far, element by element. It is empty if nothing is hidden.
WholeTensors allowance_for_hidden_values(Subject& subject, Backend& backend,
                                         const JudgeOptions& options);

}  // namespace distop
