#include "check/backend/undivided.hpp"

#include <fmt/core.h>

#include "check/expected/operands.hpp"
#include "runtime/host_access.hpp"

namespace distop {
namespace {

Case case_of(const Plan& plan, const Step& step, DType dtype) {
  Case one;
  one.dtype = dtype;
  one.backward = step.runs_backward;
  StepRequest& request = one.steps.emplace_back();
  request.op = step.request->op;
  request.params = step.request->params;
  for (const Use& use : step.inputs) {
    TensorRequest& input = one.inputs.emplace_back();
    input.name = fmt::format("in{}", request.in.size());
    input.shape = plan.tensors[use.tensor].shape;
    input.requires_grad = plan.tensors[use.tensor].differentiable;
    request.in.push_back(input.name);
  }
  while (request.out.size() < step.outputs.size()) {
    request.out.push_back(fmt::format("out{}", request.out.size()));
    one.outputs.emplace_back().name = request.out.back();
  }
  return one;
}

std::vector<Array> unload(Executor& executor, const std::vector<ValueId>& values) {
  executor.throw_if_failed();
  std::vector<Array> arrays;
  arrays.reserve(values.size());
  for (const ValueId value : values) {
    arrays.push_back(value == no_value ? Array{}
                                       : std::move(gather_blocks(executor, {value})[value][0]));
  }
  return arrays;
}

}  // namespace

Undivided::Undivided(const Plan& plan, const Step& step, Backend& backend, DType dtype)
    : case_(case_of(plan, step, dtype)), plan_(make_plan(case_)), backend_(&backend) {}

void Undivided::load(Executor& executor, ValueId value, const Array& array) const {
  if (value != no_value)
    copy_in(*backend_, array.values.data(), executor.storage().blocks(value)[0].view);
}

void Undivided::run_forward(Executor& executor, const Arrays& operands) const {
  for (std::size_t i = 0; i < case_.inputs.size(); ++i)
    load(executor, plan_.tensors[i].value, operands[i]);
  executor.run(Direction::forward);
}

Arrays Undivided::forward(const Arrays& inputs) const {
  const WithoutTf32 full_precision(*backend_);
  Executor executor(plan_, *backend_, World::alone());
  run_forward(executor, inputs);
  std::vector<ValueId> outputs;
  for (const Use& use : plan_.steps[0].outputs) outputs.push_back(plan_.tensors[use.tensor].value);
  return unload(executor, outputs);
}

Arrays Undivided::backward(const Arrays& operands) const {
  const WithoutTf32 full_precision(*backend_);
  Executor executor(plan_, *backend_, World::alone());
  // A backward kernel may read whatever the forward pass has written.
  run_forward(executor, operands);
  std::vector<ValueId> gradients;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Tensor& tensor = plan_.tensors[i];
    if (tensor.role == Tensor::Role::input) gradients.push_back(tensor.gradient);
    load(executor, tensor.incoming, operands[i]);
  }
  executor.run(Direction::backward);
  return unload(executor, gradients);
}

Arrays read_wholes(const std::vector<reference::Reader>& readers,
                   const std::vector<reference::Form>& forms) {
  Arrays arrays;
  arrays.reserve(readers.size());
  for (std::size_t i = 0; i < readers.size(); ++i)
    arrays.push_back(read_patch(readers[i], {0, whole_box(forms[i].shapes[0])}));
  return arrays;
}

Arrays read_operands(const reference::ReferenceOp& op, const reference::Query& query) {
  Arrays operands = read_wholes(query.inputs, op.inputs());
  for (Array& gradient : read_wholes(query.output_gradients, op.outputs()))
    operands.push_back(std::move(gradient));
  return operands;
}

}  // namespace distop
