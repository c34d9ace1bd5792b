#include "check/bounds.hpp"

#include "plan/op_info.hpp"

namespace distop {

using reference::Accumulation;
using reference::Estimate;
using reference::Precision;

namespace {

Precision foreign_precision(const Plan& plan, const Step& step, const Use& use) {
  const Tensor& tensor = plan.tensors[use.tensor];
  Index ranks = use.ranks_per_sum == 0 ? plan.world_size : use.ranks_per_sum;
  ranks = std::max(ranks, tensor.layout->summands());
  if (tensor.gradient_layout) ranks = std::max(ranks, tensor.gradient_layout->summands());
  Precision precision = Precision::of(plan.source->dtype, 1, ranks);
  precision.early = 0;
  precision.foreign = true;
  precision.accumulation = Accumulation::chained;
  precision.ranks_per_sum = static_cast<double>(ranks);
  precision.ranks_per_statistic = static_cast<double>(step.ranks_per_statistic);
  precision.has_partial_operand = std::ranges::any_of(step.inputs, [&](const Use& input) {
    const Tensor& operand = plan.tensors[input.tensor];
    return operand.role == Tensor::Role::input && operand.layout->summands() > 1;
  });
  return precision;
}

}  // namespace

Precision precision_of(const Plan& plan, const Arithmetic& arithmetic, int step, const Use& use) {
  Precision precision =
      arithmetic.foreign ? foreign_precision(plan, plan.steps[step], use)
                         : Precision::of(plan.source->dtype, use.early_roundings, plan.world_size);
  if (!plan.steps[step].request->op->multiplies) return precision;

  const bool tf32 = arithmetic.tf32 && plan.source->dtype == DType::float32;
  const bool on_tensor_cores =
      tf32 || (is_16_bit(plan.source->dtype) && (arithmetic.on_gpu || arithmetic.foreign));
  precision.accumulation = on_tensor_cores ? Accumulation::truncated : Accumulation::chained;
  if (!arithmetic.foreign) precision.longest_chain = use.longest_sum;
  if (tf32) precision.product = 2 * 0x1p-10;  // both factors are cut to 10 bits
  return precision;
}

Precision precision_of_backend(const Plan& plan) {
  Precision precision = Precision::of(accumulator_of(plan.source->dtype));
  precision.accumulation = Accumulation::chained;
  return precision;
}

bool rounds_when_combined(const Tensor& tensor) {
  const bool exact = tensor.role == Tensor::Role::input && tensor.layout->reduce == Reduce::sum;
  return tensor.layout->summands() > 1 && !exact;
}

bool arrives_rounded(const Plan& plan, const Use& input) {
  const Tensor& tensor = plan.tensors[input.tensor];
  const Reduce reduce = tensor.layout->reduce;
  return input.local != no_value && rounds_when_combined(tensor) && reduce != Reduce::max &&
         reduce != Reduce::min;
}

void widen(Estimate& estimate, const std::vector<double>& extra) {
  estimate.bound.resize(estimate.value.size());
  for (std::size_t i = 0; i < extra.size(); ++i) {
    estimate.bound[i] += extra[i];
    if (!estimate.noise.empty()) estimate.noise[i].alike += extra[i];
  }
}

void allow_for_average(Estimate& estimate, const Layout& layout, DType dtype) {
  if (layout.summands() == 1 || layout.reduce != Reduce::avg) return;
  const FloatFormat format = format_of(dtype);
  std::vector<double> extra = estimate.value.values;
  for (double& each : extra) each = 4 * format.unit * std::abs(each) + format.smallest;
  widen(estimate, extra);
}

Estimate sum_of(std::vector<Estimate> parts, DType dtype) {
  if (parts.size() == 1) return std::move(parts[0]);
  const double unit = format_of(dtype).unit;
  const auto count = static_cast<double>(parts.size());
  Estimate sum{Array::zeros(parts[0].value.shape), std::vector<double>(parts[0].value.size())};
  if (std::ranges::any_of(parts, [](const Estimate& part) { return !part.noise.empty(); }))
    sum.noise.resize(sum.bound.size());
  for (Index i = 0; i < sum.value.size(); ++i) {
    double magnitude = 0;
    for (const Estimate& part : parts) {
      const double size = std::abs(part.value.values[i]);
      sum.value.values[i] += part.value.values[i];
      sum.bound[i] += part.bound_at(i) + unit * (count + 1) * size;
      magnitude += std::isfinite(size) ? size : 0;
      if (part.is_excused(i)) sum.excuse(i);
      if (sum.noise.empty()) continue;
      // The part is stored, and then is in half of the running sums.
      const reference::Noise noise = part.noise_at(i);
      const double stores = unit * size * std::sqrt(count / 2);
      sum.noise[i] = {.random = std::hypot(sum.noise[i].random, noise.random, stores / 2),
                      .alike = sum.noise[i].alike + noise.alike + unit * size / 2};
    }
    if (magnitude > format_of(dtype).largest) sum.excuse(i);
  }
  return sum;
}

}  // namespace distop
