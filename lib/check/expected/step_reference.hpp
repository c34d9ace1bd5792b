#pragma once

#include "plan/plan.hpp"
#include "reference/engine/reference_op.hpp"

namespace distop {

std::vector<reference::Shard> shards_of(const Layout& layout);
// What the reference is told of a step: its parameters, and its inputs as the scenario states them.
reference::Problem problem_of(const Plan& plan, const Step& step);
// As the plan has them, for an op that has no shape arithmetic of its own.
std::vector<reference::Form> forms_of_outputs(const Plan& plan, const Step& step);

// Of a built-in op. It fails if that gives an output another shape than the op does.
std::unique_ptr<reference::ReferenceOp> independent_reference(const Plan& plan, const Step& step);

}  // namespace distop
