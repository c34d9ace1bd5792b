#pragma once

#include "plan/op.hpp"
#include "plan/plan.hpp"

// From an op's kernels to a stage of the plan.
namespace distop {

// A kernel, with the values that its slots stand for.
struct BoundKernel {
  const Kernel* kernel;
  std::vector<ValueId> reads;
  std::vector<ValueId> writes;
};

// Those that any of its operands follows.
Dims loops_of(const Kernel& kernel, const Op& op);

// Either one kernel, or several maps. `made` is the layout of the first result.
KernelStage stage_of(const std::vector<BoundKernel>& kernels, const std::shared_ptr<const Op>& op,
                     const LayoutPtr& work, const LayoutPtr& made);
std::string name_of(const std::vector<BoundKernel>& kernels);

}  // namespace distop
