#include "search/function_op.hpp"

namespace distop {
namespace {

Operand whole_operand(const Dims& shape) {
  Operand operand;
  operand.shape = shape;
  operand.dims.resize(shape.size());
  return operand;
}

Backward lower_function(const StepContext& context) {
  Step& step = context.step;
  Builder& builder = context.builder;
  step.ranks_per_statistic = builder.plan().world_size;
  for (Index i = 0; i < std::ssize(step.inputs); ++i) {
    Tensor& input = context.input(i);
    input.in_op = nullptr;
    // Indices that a user has made may lie out of range, as one that is to be ignored does.
    if (input.request->fill && input.request->fill->values) input.domain = {};
  }
  for (Index i = 0; i < std::ssize(step.outputs); ++i) {
    Tensor& output = context.output(i);
    output.in_op = nullptr;
    output.value = builder.value(output.layout, output.dtype);
  }
  return [context] {
    std::vector<ValueId> gradients(context.step.inputs.size(), no_value);
    for (Index i = 0; i < std::ssize(gradients); ++i) {
      const Tensor& input = context.input(i);
      if (context.wants_gradient(i))
        gradients[i] = context.builder.value(input.gradient_layout, input.gradient_dtype);
    }
    return gradients;
  };
}

}  // namespace

std::shared_ptr<const OpInfo> function_op(std::vector<Domain> inputs,
                                          std::vector<OutputForm> outputs) {
  const auto info = std::make_shared<OpInfo>();
  info->name = "function";
  info->describe = [inputs = std::move(inputs),
                    outputs = std::move(outputs)](const OpRequest& request) {
    Op op;
    for (int i = 0; i < std::ssize(inputs); ++i)
      op.operands.emplace_back(whole_operand(request.shape(i))).domain = inputs[i];
    for (const auto& [shape, dtype] : outputs)
      op.operands.emplace_back(whole_operand(shape)).dtype = dtype;
    return op;
  };
  info->lower = lower_function;
  info->takes = Takes::numbers;
  return info;
}

}  // namespace distop
