#include "check/expected/hidden_values.hpp"

namespace distop {
namespace {

reference::Estimate expected_whole(CaseReference& reference, const Result& result) {
  const BlockMap& map = reference.blocks_of(result).map();
  reference::Estimate whole{Array::zeros(map.whole_shape()), {}};
  reference.for_each_expected(result,
                              [&](const reference::Patch& tile, const reference::Estimate& want) {
                                assemble(map, tile, want, whole);
                              });
  return whole;
}

// Moves each element by about its bound. `disturbance` seeds the directions, its sign reverses
// them, and 0 moves nothing.
Array disturbed(reference::Estimate estimate, int disturbance, const std::string& name) {
  if (disturbance == 0) return std::move(estimate.value);
  std::vector<double> noise(estimate.bound.size());
  FillGenerator({}, DType::float32, std::abs(disturbance), name)
      .make(0, std::ssize(noise), noise.data());
  for (std::size_t i = 0; i < noise.size(); ++i) {
    const double distance = estimate.bound[i] * (0.5 + std::abs(noise[i]) / 2);
    estimate.value.values[i] += std::copysign(distance, noise[i] * disturbance);
  }
  return std::move(estimate.value);
}

// The results that the subject shows, as they come out of the reference from the givens alone.
WholeTensors results_when_disturbed(Subject& subject, Backend& backend, const JudgeOptions& options,
                                    int disturbance) {
  const Plan& plan = subject.plan();
  CaseReference reference(subject, backend, options);
  Operands& operands = reference.operands();
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.role != Tensor::Role::input || !rounds_when_combined(tensor)) continue;
    const reference::Patch all{0, whole_box(tensor.layout->shape)};
    operands.assume(tensor.value,
                    disturbed(operands.blocks(tensor, tensor.value).read_with_bounds(all),
                              disturbance, tensor.name));
  }
  WholeTensors shown;
  for (const Result& result : results_of(plan)) {
    reference::Estimate want = expected_whole(reference, result);
    if (subject.shows(result.value)) shown[result.value] = want.value;
    operands.assume(result.value, disturbed(std::move(want), disturbance, result.name));
  }
  return shown;
}

// Whether a step may have got something other than what the judge can read. A recording never
// tells: a fused program writes a rounded value, and goes on with the unrounded one.
bool hides_operands(Subject& subject) {
  const Plan& plan = subject.plan();
  for (const Step& step : plan.steps) {
    for (const Use& use : step.inputs) {
      const Tensor& tensor = plan.tensors[use.tensor];
      const bool is_computed = tensor.role != Tensor::Role::input;
      if (subject.live() == nullptr && (is_computed || rounds_when_combined(tensor))) return true;
      if (arrives_rounded(plan, use) && !subject.shows(use.local)) return true;
    }
  }
  return subject.live() != nullptr &&
         std::ranges::any_of(results_of(plan),
                             [&](const Result& result) { return !subject.shows(result.value); });
}

}  // namespace

void assume_expected(CaseReference& reference, const Result& result) {
  reference.operands().assume(result.value, expected_whole(reference, result).value);
}

// Each hidden value is moved in several ways, and in both directions. Twice the most that this does
// to an element is allowed.
WholeTensors allowance_for_hidden_values(Subject& subject, Backend& backend,
                                         const JudgeOptions& options) {
  WholeTensors allowance;
  if (!hides_operands(subject)) return allowance;
  const WholeTensors still = results_when_disturbed(subject, backend, options, 0);
  for (const int disturbance : {1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6}) {
    for (const auto& [value, moved] :
         results_when_disturbed(subject, backend, options, disturbance)) {
      const Array& from = still.at(value);
      Array& most = allowance.try_emplace(value, Array::zeros(from.shape)).first->second;
      for (Index i = 0; i < from.size(); ++i)
        most.values[i] = std::max(most.values[i], 2 * std::abs(moved.values[i] - from.values[i]));
    }
  }
  return allowance;
}

}  // namespace distop
