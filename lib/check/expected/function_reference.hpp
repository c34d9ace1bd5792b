#pragma once

#include "check/expected/calibration.hpp"

namespace distop {

// A user's function of whole tensors, and what is known of it for one case.
struct FunctionOfCase {
  Sample given;
  std::vector<reference::Estimate> results;  // from calibrate()
  RunSamples run;
  // Of the outputs, where one input moves. None if the framework cannot derive it.
  std::function<std::optional<std::vector<Array>>(int input, const Array& direction)> derivative;
};

// The reference op of the plan's one step. It knows the case's own data alone, and both arguments
// must outlive it.
std::unique_ptr<reference::ReferenceOp> function_reference(const Plan& plan,
                                                           const FunctionOfCase& function);

}  // namespace distop
