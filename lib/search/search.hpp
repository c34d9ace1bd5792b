#pragma once

#include "search/trial.hpp"
#include "session/outcome.hpp"

namespace distop {

// Runs a subject's cases until one fails, or all of them, and shrinks a failure. It fills in the
// outcome's search and verdict, and for a failure its case and plan. It fails if the subject cannot
// be judged.
void search(const Bench& bench, Outcome& outcome);

}  // namespace distop
