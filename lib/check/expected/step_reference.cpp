#include "check/expected/step_reference.hpp"

#include "plan/op_info.hpp"
#include "reference/ops/registry.hpp"

namespace distop {
namespace {

reference::Members members_of(const Tensor& tensor) {
  if (!tensor.grid) return {};
  reference::Members members{tensor.grid->shape(), {}};
  for (Index member = 0; member < tensor.grid->size(); ++member) {
    const auto position = tensor.layout->mesh.position_of(tensor.grid->rank_at(member));
    members.shapes.push_back(position ? std::optional(tensor.layout->local_shape(*position))
                                      : std::nullopt);
  }
  return members;
}

std::string shapes_text(const std::vector<Dims>& shapes) {
  Words words;
  for (const Dims& shape : shapes) words.push_back(to_text(shape));
  return join(words);
}

}  // namespace

std::vector<reference::Shard> shards_of(const Layout& layout) {
  std::vector<reference::Shard> shards;
  for (Index position = 0; position < layout.mesh.size(); ++position) {
    const Dims coordinates = layout.mesh.coordinates(position);
    reference::Shard& shard = shards.emplace_back();
    for (int d = 0; d < layout.shape.size(); ++d) {
      const Span& span = layout.span(d, coordinates);
      std::vector<Range>& ranges = shard.ranges.emplace_back();
      if (span.empty()) ranges.push_back(span.range());
      span.for_each_range([&](Range range) { ranges.push_back(range); });
      const Cut& cut = layout.cuts[d];
      std::vector<reference::Shard::Part>& parts = shard.parts.emplace_back();
      for (int i = 0; i < cut.axes.size(); ++i) {
        const Split split = cut.splits.empty() ? layout.split : cut.splits[i];
        parts.push_back({.index = coordinates[cut.axes[i]],
                         .count = layout.mesh.shape()[cut.axes[i]],
                         .split = std::string(split_names[split.kind]),
                         .split_count = split.count});
      }
    }
  }
  return shards;
}

reference::Problem problem_of(const Plan& plan, const Step& step) {
  const Tensor& x = plan.tensors[step.inputs[0].tensor];
  const Tensor& y = plan.tensors[step.outputs[0].tensor];
  reference::Problem problem{.params = step.request->params, .inputs = {}, .from = members_of(x)};
  for (const Use& use : step.inputs)
    problem.inputs.push_back(plan.tensors[use.tensor].layout->shape);
  if (y.request != nullptr && y.request->layout) problem.to_grid = y.request->layout->mesh.shape();
  if (y.rankwise() && !x.rankwise()) problem.shards = shards_of(*x.layout);
  return problem;
}

std::vector<reference::Form> forms_of_outputs(const Plan& plan, const Step& step) {
  std::vector<reference::Form> forms;
  forms.reserve(step.outputs.size());
  for (const Use& use : step.outputs) forms.push_back({{plan.tensors[use.tensor].layout->shape}});
  return forms;
}

std::unique_ptr<reference::ReferenceOp> independent_reference(const Plan& plan, const Step& step) {
  const std::string& name = step.request->op->name;
  std::unique_ptr<reference::ReferenceOp> op =
      reference::make_reference(name, problem_of(plan, step));
  DISTOP_ASSERT(op->outputs().size() == step.outputs.size(),
                name + " and its reference differ in their number of outputs");
  for (std::size_t i = 0; i < step.outputs.size(); ++i) {
    const Tensor& tensor = plan.tensors[step.outputs[i].tensor];
    std::vector<Dims> shapes{tensor.layout->shape};
    if (tensor.rankwise()) shapes = reference::form_of_members(members_of(tensor)).shapes;
    DISTOP_ASSERT(
        op->outputs()[i].shapes == shapes,
        fmt::format("{} gives {} the shape {}, but its reference gives it {}", name, tensor.name,
                    shapes_text(shapes), shapes_text(op->outputs()[i].shapes)));
  }
  return op;
}

}  // namespace distop
