#pragma once

#include "plan/case.hpp"
#include "scenario/json.hpp"

// The names by which a chain's steps pass tensors on.
namespace distop {

// Gives each step of `chain` its name, `in` and `out`, from its node or by default. It adds the
// weights that the scenario leaves out to the inputs, and the outputs if it lists none.
void connect_steps(const std::vector<Node>& nodes, Case& chain);

// Writes all that into the chain's JSON, and the shared parameters into its steps, so that another
// program need not know the defaults.
void spell_out_steps(Json& json, const Case& chain);

}  // namespace distop
