#include "scenario/hard.hpp"

#include "plan/op_info.hpp"

namespace distop {
namespace {

// Whether each step that the -inf of a masked input reaches can take it.
bool can_be_masked(const Plan& plan, int input) {
  const Dims& shape = plan.tensors[input].layout->shape;
  if (shape.empty() || shape.back() < 2) return false;
  std::vector<bool> is_masked(plan.tensors.size());
  is_masked[input] = true;
  for (const Step& step : plan.steps) {
    const auto is_reached = [&](const Use& use) -> bool { return is_masked[use.tensor]; };
    if (std::ranges::none_of(step.inputs, is_reached)) continue;
    const Masks masks = step.request->op->masks;
    if (masks == Masks::spoil) return false;
    for (const Use& use : step.outputs) is_masked[use.tensor] = masks == Masks::stay;
  }
  return true;
}

// A file, stated values, or a number beside the first input, is there for a reason: it is a mask or
// a scale.
std::vector<int> takers_of(const Plan& plan, FillKind kind) {
  std::vector<int> takers;
  for (int input = 0; input < std::ssize(plan.source->inputs); ++input) {
    const Tensor& tensor = plan.tensors[input];
    const FillKind own = tensor.fill.kind;
    const bool is_first = input == plan.steps[0].inputs[0].tensor;
    const bool is_stated = own == FillKind::file || own == FillKind::values;
    if (tensor.domain.kind != Domain::real || is_stated || (own == FillKind::number && !is_first))
      continue;
    if (tensor.dtype == DType::boolean || (is_integer(tensor.dtype) && kind != FillKind::integer))
      continue;
    // Two masks could leave nothing of a row.
    if (kind == FillKind::masked && (!takers.empty() || !can_be_masked(plan, input))) continue;
    takers.push_back(input);
  }
  return takers;
}

}  // namespace

std::vector<FillKind> hard_fills_for(const Plan& plan) {
  std::vector<FillKind> kinds;
  for (const FillKind kind : hard_fills) {
    const auto lacks_it = [&](int input) { return plan.tensors[input].fill.kind != kind; };
    if (std::ranges::any_of(takers_of(plan, kind), lacks_it)) kinds.push_back(kind);
  }
  return kinds;
}

std::string hard_name(const std::string& plain, FillKind kind) {
  return fmt::format("{} [hard={}]", plain, name_of(kind));
}

std::string plain_name(const std::string& name) {
  return name.ends_with(']') ? name.substr(0, name.rfind(" [hard=")) : name;
}

Json with_hard_fill(Json json, const Plan& plan, FillKind kind) {
  for (const int input : takers_of(plan, kind))
    json["inputs"][plan.tensors[input].name]["fill"] = name_of(kind);
  return json;
}

}  // namespace distop
