#pragma once

#include "check/check.hpp"
#include "plan/plan.hpp"
#include "reference/engine/multiplier.hpp"
#include "reference/engine/reference_op.hpp"

// The references that run on the backend's kernels.
namespace distop {

// Gets each element that float64 has recomputed.
using RecordSpot = std::function<void(const reference::Spot&)>;

// One element of a reference that ran on the backend, against float64.
Check spot_check(DType dtype, const reference::Spot& spot);

// For a matrix product or a convolution: the kernels on pieces that the reference chooses.
reference::Multiplier backend_multiplier(DType dtype, Backend& backend, RecordSpot record);

// For any other built-in op: its kernels on whole tensors. `exact` gives the bounds, and recomputes
// every element.
std::unique_ptr<reference::ReferenceOp> backend_reference(
    const Plan& plan, const Step& step, Backend& backend,
    std::unique_ptr<reference::ReferenceOp> exact, RecordSpot record);

// For a plugin's op, which has no other: its kernels on whole tensors in float64, with error bounds
// from their response to disturbed inputs, and with derivatives by central differences.
std::unique_ptr<reference::ReferenceOp> plugin_reference(const Plan& plan, const Step& step,
                                                         Backend& backend);

}  // namespace distop
