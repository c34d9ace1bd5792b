#include "check/undivided.hpp"

#include <fmt/core.h>

#include "kernels/compute.hpp"
#include "runtime/host_access.hpp"

namespace distop {
namespace {

Case case_of(const Plan& plan, const Step& step, DType dtype) {
  Case one;
  one.dtype = dtype;
  one.backward = step.runs_backward;
  StepRequest& request =
      one.steps.emplace_back(StepRequest{step.request->op, "", step.request->params, {}, {}, {}});
  for (const Use& use : step.inputs) {
    TensorRequest& input = one.inputs.emplace_back();
    input.name = request.in.emplace_back(fmt::format("in{}", request.in.size()));
    input.shape = plan.tensors[use.tensor].shape;
    input.requires_grad = plan.tensors[use.tensor].differentiable;
  }
  while (request.out.size() < step.outputs.size()) {
    one.outputs.emplace_back().name =
        request.out.emplace_back(fmt::format("out{}", request.out.size()));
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

void Undivided::load(Executor& executor, ValueId value, const Array* array) const {
  if (value == no_value) return;
  const View& block = executor.storage().blocks(value)[0].view;
  if (array == nullptr) return fill(*backend_, block, 0);
  copy_in(*backend_, array->values.data(), block);
}

std::vector<Array> Undivided::forward(const reference::Arrays& inputs) const {
  World alone;
  Executor executor(plan_, *backend_, alone);
  for (std::size_t i = 0; i < inputs.size(); ++i) load(executor, plan_.tensors[i].value, inputs[i]);
  executor.run(Direction::forward);
  std::vector<ValueId> outputs;
  for (const Use& use : plan_.steps[0].outputs) outputs.push_back(plan_.tensors[use.tensor].value);
  return unload(executor, outputs);
}

std::vector<Array> Undivided::backward(const reference::Arrays& inputs,
                                       const reference::Arrays& gradients) const {
  World alone;
  Executor executor(plan_, *backend_, alone);
  std::vector<ValueId> results;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    load(executor, plan_.tensors[i].value, inputs[i]);
    results.push_back(plan_.tensors[i].gradient);
  }
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    load(executor, plan_.tensors[inputs.size() + i].incoming, gradients[i]);
  }
  // The forward pass is needed only where it leaves statistics for the backward pass.
  const bool leaves_statistics = std::ranges::any_of(plan_.forward, [](const Stage& stage) {
    const auto* kernel = std::get_if<KernelStage>(&stage.action);
    return kernel != nullptr && kernel->writes.size() > 1;
  });
  if (plan_.forward.size() > 1 || leaves_statistics) executor.run(Direction::forward);
  executor.run(Direction::backward);
  return unload(executor, results);
}

}  // namespace distop
