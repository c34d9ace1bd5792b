#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "plan/builder.hpp"
#include "plan/op.hpp"

namespace distop {

// One step that is being turned into stages. Its inputs have values; lowering gives its outputs
// theirs.
struct StepContext {
  Builder& builder;
  Step& step;
  std::shared_ptr<const Op> op;  // these two are null for a collective
  LayoutPtr work;

  const Params& params() const { return step.request->params; }
  Tensor& input(Index i = 0) const { return builder.plan().tensors[step.inputs[i].tensor]; }
  Tensor& output(Index i = 0) const { return builder.plan().tensors[step.outputs[i].tensor]; }
  bool wants_gradient(Index i) const {
    return step.inputs[i].differentiable && input(i).differentiable;
  }
  // That in which a rank makes its part of an input's gradient.
  DType dtype_of_part(Index i) const {
    return step.carries_gradient ? input(i).gradient_dtype : input(i).dtype;
  }
  // Such a part, in the dtype in which the ranks add them up.
  ValueId as_gradient_of(Index i, ValueId part) const {
    return builder.converted(part, input(i).gradient_dtype, input(i).gradient_name());
  }
};

// Adds a step's backward stages, once its outputs' gradients have values. It returns each input's
// gradient in that tensor's gradient layout, or no_value where none is wanted.
using Backward = std::function<std::vector<ValueId>()>;

// The one routine for every op that its description covers: move the inputs to where the kernels
// need them, run the kernels, and move the results to where they are asked for.
Backward lower_described(const StepContext& context);

}  // namespace distop
