#pragma once

#include <memory>

#include "plan/op_info.hpp"

namespace distop {

struct OutputForm {
  Dims shape;
  DType dtype;
};

// An op that stands for a user's function. Its plan has the tensors and their layouts, and no
// stages.
std::shared_ptr<const OpInfo> function_op(std::vector<Domain> inputs,
                                          std::vector<OutputForm> outputs);

}  // namespace distop
