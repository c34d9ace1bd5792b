#pragma once

#include "search/trial.hpp"

namespace distop {

// Gives the inputs of `source` their hard fill, and what the user's functions make of them. `plan`
// is that of `source` so far, and no longer fits it afterwards.
void settle_data(const Bench& bench, const TrialCase& trial, const Plan& plan, Case& source);

// The plan's inputs and incoming gradients, a line each, if they are few enough to check by hand.
Words data_lines(const Plan& plan);

}  // namespace distop
