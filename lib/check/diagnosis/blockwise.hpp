#pragma once

#include "plan/plan.hpp"
#include "reference/engine/reference_op.hpp"

// An op as each rank would compute it if its own block were the whole tensor.
namespace distop {

// Whether ranks share a row or a sum of the step, and nothing else ties its blocks together.
bool can_run_blockwise(const Step& step);

// Where several ranks make the same output, `reduce` says whether their results are added or
// averaged.
std::unique_ptr<reference::ReferenceOp> blockwise_reference(const Plan& plan, const Step& step,
                                                            Reduce reduce);

}  // namespace distop
