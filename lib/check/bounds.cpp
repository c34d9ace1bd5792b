#include "check/bounds.hpp"

#include "plan/op_info.hpp"

namespace distop {

using reference::Accumulation;
using reference::Estimate;
using reference::Precision;

Precision precision_of(const Plan& plan, const Arithmetic& arithmetic, int step, const Use& use) {
  // Another program may divide the work in its own way, and add in the dtype.
  Precision precision = Precision::of(
      plan.source->dtype, use.early_roundings + (arithmetic.foreign ? 2 : 0), plan.world_size);
  precision.foreign = arithmetic.foreign;
  if (arithmetic.foreign) precision.accumulation = Accumulation::chained;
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
  for (std::size_t i = 0; i < extra.size(); ++i) estimate.bound[i] += extra[i];
}

void allow_for_average(Estimate& estimate, const Layout& layout, DType dtype) {
  if (layout.summands() == 1 || layout.reduce != Reduce::avg) return;
  const FloatFormat format = format_of(dtype);
  estimate.bound.resize(estimate.value.size());
  for (Index i = 0; i < estimate.value.size(); ++i)
    estimate.bound[i] += 4 * format.unit * std::abs(estimate.value.values[i]) + format.smallest;
}

Estimate sum_of(std::vector<Estimate> parts, DType dtype) {
  if (parts.size() == 1) return std::move(parts[0]);
  const double unit = format_of(dtype).unit * static_cast<double>(parts.size() + 1);
  Estimate sum{Array::zeros(parts[0].value.shape), std::vector<double>(parts[0].value.size())};
  for (const Estimate& part : parts) {
    for (Index i = 0; i < sum.value.size(); ++i) {
      sum.value.values[i] += part.value.values[i];
      sum.bound[i] += part.bound_at(i) + unit * std::abs(part.value.values[i]);
      if (part.is_excused(i)) sum.excuse(i);
    }
  }
  return sum;
}

}  // namespace distop
