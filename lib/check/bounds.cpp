#include "check/bounds.hpp"

#include "plan/op_info.hpp"

namespace distop {

using reference::Accumulation;
using reference::Estimate;
using reference::Precision;

namespace {

Precision foreign_precision(const Plan& plan, const Step& step, const Use& use, DType dtype) {
  const Tensor& tensor = plan.tensors[use.tensor];
  Index ranks = use.ranks_per_sum == 0 ? plan.world_size : use.ranks_per_sum;
  ranks = std::max(ranks, tensor.layout->summands());
  if (tensor.gradient_layout) ranks = std::max(ranks, tensor.gradient_layout->summands());
  Precision precision = Precision::of(dtype, 1, ranks);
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

Precision precision_in(DType dtype, int conversions, const Plan& plan, bool foreign,
                       const Step& step, const Use& use) {
  if (foreign) return foreign_precision(plan, step, use, dtype);
  return Precision::of(dtype, use.early_roundings + conversions, plan.world_size);
}

Precision precision_of_converted(const Plan& plan, bool foreign, const Step& step, const Use& use) {
  const Tensor& tensor = plan.tensors[use.tensor];
  const Limits limits = gradient_limits(tensor);
  const bool widens = holds_all_of(tensor.gradient_dtype, tensor.dtype);
  Precision precision = precision_in(limits.digits, widens ? 0 : 1, plan, foreign, step, use);
  const Precision by_range = precision_in(limits.range, 1, plan, foreign, step, use);
  precision.rounds_parts = !widens;
  precision.largest = by_range.largest;
  precision.floor = std::max(precision.floor, by_range.floor);
  precision.least_normal = std::max(precision.least_normal, by_range.least_normal);
  // Each rank's part may be rounded, but no running sum between the ranks. However many the parts
  // are, that loses as much as two do.
  if (widens) precision.ranks_per_sum = std::min(precision.ranks_per_sum, 2.0);
  return precision;
}

}  // namespace

Limits gradient_limits(const Tensor& tensor) {
  const FloatFormat made = format_of(tensor.dtype);
  const FloatFormat held = format_of(tensor.gradient_dtype);
  return {.digits = coarser_of(tensor.dtype, tensor.gradient_dtype),
          .range = held.largest < made.largest ? tensor.gradient_dtype : tensor.dtype};
}

Precision precision_of(const Plan& plan, const Arithmetic& arithmetic, int step, const Use& use,
                       bool is_gradient) {
  const Step& planned = plan.steps[step];
  const Tensor& tensor = plan.tensors[use.tensor];
  Precision precision =
      is_gradient && tensor.gradient_dtype != tensor.dtype
          ? precision_of_converted(plan, arithmetic.foreign, planned, use)
          : precision_in(planned.dtype, 0, plan, arithmetic.foreign, planned, use);
  if (!planned.request->op->multiplies && !planned.request->op->has_products) return precision;

  const bool tf32 = arithmetic.tf32 && planned.dtype == DType::float32;
  const bool on_tensor_cores =
      tf32 || (is_16_bit(planned.dtype) && (arithmetic.on_gpu || arithmetic.foreign));
  precision.accumulation = on_tensor_cores ? Accumulation::truncated : Accumulation::chained;
  if (!arithmetic.foreign) precision.longest_chain = use.longest_sum;
  if (tf32) precision.product = 2 * 0x1p-10;  // both factors are cut to 10 bits
  return precision;
}

Precision precision_of_backend(DType dtype) {
  Precision precision = Precision::of(accumulator_of(dtype));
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

void allow_for_rounding(Estimate& estimate, DType dtype) {
  const Precision precision = Precision::of(dtype);
  std::vector<double> extra(estimate.value.size());
  for (Index i = 0; i < estimate.value.size(); ++i) {
    const double size = std::abs(estimate.value.values[i]) + estimate.bound_at(i);
    if (std::isfinite(size) && size > 0) extra[i] = precision.store_of(size) + precision.floor;
  }
  widen(estimate, extra);
}

void allow_for_average(Estimate& estimate, const Layout& layout, DType dtype) {
  if (layout.summands() == 1 || layout.reduce != Reduce::avg) return;
  const FloatFormat format = format_of(dtype);
  std::vector<double> extra = estimate.value.values;
  for (double& each : extra) each = 4 * format.unit * std::abs(each) + format.smallest;
  widen(estimate, extra);
}

Estimate sum_of(std::vector<Estimate> parts, const Limits& limits) {
  if (parts.size() == 1) return std::move(parts[0]);
  const double unit = format_of(limits.digits).unit;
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
    if (magnitude > format_of(limits.range).largest) sum.excuse(i);
  }
  return sum;
}

}  // namespace distop
