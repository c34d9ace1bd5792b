#include "plan/plan.hpp"

#include "plan/builder.hpp"
#include "plan/dtypes.hpp"
#include "plan/fills.hpp"
#include "plan/graph.hpp"
#include "plan/op_info.hpp"

namespace distop {
namespace {

// An input has a gradient unless it asks for none, is no float, or is used only where there is
// none.
void mark_differentiable(Plan& plan) {
  if (!plan.source->backward) return;
  std::vector<bool> only_constant(plan.tensors.size());
  for (const bool differentiable : {false, true}) {
    for (const Step& step : plan.steps) {
      for (const Use& use : step.inputs) {
        if (use.differentiable == differentiable) only_constant[use.tensor] = !differentiable;
      }
    }
  }
  for (std::size_t t = 0; t < plan.source->inputs.size(); ++t) {
    Tensor& input = plan.tensors[t];
    input.differentiable =
        input.request->requires_grad && !is_integer(input.dtype) && !only_constant[t];
  }
  for (const Step& step : plan.steps) {
    const bool flows = std::ranges::any_of(step.inputs, [&](const Use& use) {
      return use.differentiable && plan.tensors[use.tensor].differentiable;
    });
    for (const Use& use : step.outputs) {
      Tensor& output = plan.tensors[use.tensor];
      output.differentiable = flows && use.differentiable && !is_integer(output.dtype);
    }
  }
}

void sum_gradient(Builder& builder, Tensor& tensor, const std::vector<ValueId>& parts) {
  if (!tensor.differentiable) return;
  if (parts.empty()) {
    tensor.gradient = builder.value(tensor.gradient_layout, tensor.gradient_dtype);
    builder.zero(fmt::format("d{0} is zero: {0} reaches no output", tensor.name), tensor.gradient);
    return;
  }
  tensor.gradient = parts[0];
  for (std::size_t i = 1; i < parts.size(); ++i) {
    const ValueId sum = builder.value(tensor.gradient_layout, tensor.gradient_dtype);
    builder.map("add up d" + tensor.name, Formula::add, sum, {tensor.gradient, parts[i]});
    tensor.gradient = sum;
  }
}

void add_backward(Builder& builder, const std::vector<Backward>& backwards) {
  Plan& plan = builder.plan();
  builder.begin_backward();
  std::vector<std::vector<ValueId>> parts(plan.tensors.size());
  for (std::size_t t = 0; t < parts.size(); ++t) {
    Tensor& tensor = plan.tensors[t];
    if (!tensor.differentiable) continue;
    if (!tensor.gradient_layout) tensor.gradient_layout = share(completed(*tensor.layout));
    if (tensor.gradient_layout->summands() > 1 && !adds(tensor.gradient_layout->reduce)) {
      fail(Code::unsupported, tensor.path + ".grad.reduce",
           "a partial gradient is a sum or an avg.");
    }
    if (tensor.role != Tensor::Role::output) continue;
    tensor.incoming = builder.value(tensor.gradient_layout, tensor.gradient_dtype);
    parts[t].push_back(tensor.incoming);
  }
  for (int s = static_cast<int>(plan.steps.size()) - 1; s >= 0; --s) {
    Step& step = plan.steps[s];
    builder.begin_step(s);
    for (const Use& use : step.outputs) {
      sum_gradient(builder, plan.tensors[use.tensor], parts[use.tensor]);
      step.runs_backward |= !parts[use.tensor].empty();
    }
    if (!step.runs_backward) continue;
    const std::vector<ValueId> gradients = backwards[s]();
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i] != no_value) parts[step.inputs[i].tensor].push_back(gradients[i]);
    }
  }
  for (std::size_t t = 0; t < plan.source->inputs.size(); ++t) {
    sum_gradient(builder, plan.tensors[t], parts[t]);
  }
}

// Where a shape is missed that a file should have given, the file is the cause.
std::vector<Placement> place_steps_or_blame_file(Plan& plan) {
  try {
    return place_steps(plan);
  } catch (const Error& error) {
    for (const TensorRequest& input : plan.source->inputs) {
      const bool is_missed =
          error.path() == input.path + ".shape" || error.path() == input.path + ".local_shape";
      if (error.code() == Code::missing_key && is_missed && input.why_no_shape)
        throw Error(*input.why_no_shape);
    }
    throw;
  }
}

}  // namespace

Plan make_plan(const Case& source) {
  Plan plan;
  plan.source = &source;
  const std::vector<Placement> placements = place_steps_or_blame_file(plan);
  settle_dtypes(plan, placements);
  mark_differentiable(plan);

  Builder builder(plan);
  for (Tensor& tensor : plan.tensors) {
    if (tensor.role == Tensor::Role::input)
      tensor.value = builder.value(tensor.layout, tensor.dtype);
  }
  std::vector<Backward> backwards;
  for (int s = 0; s < std::ssize(plan.steps); ++s) {
    Step& step = plan.steps[s];
    for (const Use& use : step.inputs) {
      if (placements[s].op && plan.tensors[use.tensor].rankwise()) {
        fail(Code::unsupported, step.request->path + "in",
             "{} is rank-wise: each rank's block is its own, so no other op can take it.",
             plan.tensors[use.tensor].name);
      }
    }
    builder.begin_step(s);
    backwards.push_back(within_step(plan, step, [&] {
      return step.request->op->lower({builder, step, placements[s].op, placements[s].work});
    }));
  }
  add_backward(builder, backwards);

  for (Tensor& tensor : plan.tensors) {
    tensor.fill = fill_of(tensor);
    for (const ValueId value : {tensor.value, tensor.incoming, tensor.gradient}) {
      if (value != no_value) plan.values[value].kept = true;
    }
  }
  return plan;
}

int first_use(const Plan& plan, int tensor) {
  const std::vector<Reading>& readings = plan.tensors[tensor].readings;
  return readings.empty() ? 0 : readings[0].step;
}

Traffic traffic_of(const Plan& plan, const Stage& stage) {
  const auto* moving = std::get_if<MoveStage>(&stage.action);
  if (moving == nullptr) return {};
  return moving->move.traffic(size_of(plan.values[moving->from].dtype));
}

Traffic traffic_of(const Plan& plan, const std::vector<Stage>& pass) {
  Traffic total;
  for (const Stage& stage : pass) total += traffic_of(plan, stage);
  return total;
}

}  // namespace distop
