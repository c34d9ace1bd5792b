#include "check/adjoint_sums.hpp"

#include <numeric>

#include "core/vectorized.hpp"

namespace distop {
namespace {

long double total(const Lanes& sums) { return std::accumulate(sums.begin(), sums.end(), 0.0L); }

DISTOP_VECTORIZED long double compensated_product(const double* a, const double* b, Index count) {
  Lanes sums{};
  Lanes lost{};
  in_lanes(count, [&](Index i, Index lane) {
    const double term = a[i] * b[i] - lost[lane];
    const double next = sums[lane] + term;
    lost[lane] = (next - sums[lane]) - term;
    sums[lane] = next;
  });
  long double product = total(sums) - total(lost);
  if (std::isfinite(product)) return product;
  product = 0;
  for (Index i = 0; i < count; ++i) product += static_cast<long double>(a[i]) * b[i];
  return product;
}

DISTOP_VECTORIZED long double sum_of_squares(const double* values, Index count) {
  Lanes sums{};
  Lanes sizes{};
  in_lanes(count, [&](Index i, Index lane) {
    sums[lane] += values[i] * values[i];
    sizes[lane] += std::abs(values[i]);
  });
  long double squares = total(sums);
  if (total(sizes) == 0 || (squares > 1e-280 && squares < 1e300)) return squares;
  squares = 0;
  for (Index i = 0; i < count; ++i) squares += static_cast<long double>(values[i]) * values[i];
  return squares;
}

// How far errors within `bounds` can move an inner product with `weights`: the sum of their
// effects, and the sum of the squares of those.
DISTOP_VECTORIZED std::pair<double, double> effect_of(const std::vector<double>& bounds,
                                                      const double* weights) {
  Lanes sums{};
  Lanes squares{};
  in_lanes(std::ssize(bounds), [&](Index i, Index lane) {
    const double effect = bounds[i] * std::abs(weights[i]);
    sums[lane] += weights[i] == 0 ? 0 : effect;
    squares[lane] += weights[i] == 0 ? 0 : effect * effect;
  });
  return {static_cast<double>(total(sums)), static_cast<double>(total(squares))};
}

DISTOP_VECTORIZED void add_scaled(const double* from, double factor, double* to, Index count) {
  for (Index i = 0; i < count; ++i) to[i] += factor * from[i];
}

DISTOP_VECTORIZED bool exceeds(const reference::Estimate& estimate, double largest) {
  const double* values = estimate.value.values.data();
  Index beyond = 0;
  if (estimate.bound.empty()) {
    for (const double value : estimate.value.values) beyond += std::abs(value) <= largest ? 0 : 1;
  }
  for (std::size_t i = 0; i < estimate.bound.size(); ++i)
    beyond += std::abs(values[i]) + estimate.bound[i] <= largest ? 0 : 1;
  return beyond > 0;
}

// Whether a correct result may be beyond the dtype.
bool overflows(const reference::Estimate& estimate, DType dtype) {
  return !estimate.excused.empty() || exceeds(estimate, format_of(dtype).largest);
}

// The summands of an average or a logsumexp give back their total only up to rounding.
double rounding_of_summands(const Plan& plan) {
  double relative = 0;
  for (const Tensor& each : plan.tensors) {
    const auto summands = static_cast<double>(each.layout->summands());
    if (summands > 1 && each.layout->reduce != Reduce::sum)
      relative += 16 * (1 + std::log2(summands)) * format_of(each.dtype).unit;
  }
  return relative;
}

}  // namespace

void InnerProduct::add(const double* a, const double* b, Index count) {
  sum += compensated_product(a, b, count);
  a_squares += sum_of_squares(a, count);
  b_squares += sum_of_squares(b, count);
}

void InnerProduct::merge(const InnerProduct& other) {
  sum += other.sum;
  a_squares += other.a_squares;
  b_squares += other.b_squares;
}

void AdjointSums::add_gradient(const Array& v, const Array& dx, const reference::Estimate& want,
                               DType dtype) {
  // Only the reference can tell an overflow from a fault.
  undefined_ |= !all_finite(dx.values) && overflows(want, dtype);
  backward_.add(v.values.data(), dx.values.data(), v.size());
  allowance_ += effect_of(want.bound, v.values.data()).first;
  elements_ += v.size();
}

void AdjointSums::add_output(const reference::Estimate& jv, const Array& dy, bool random_signs) {
  undefined_ |= !all_finite(dy.values);
  const long double before = forward_.sum;
  forward_.add(jv.value.values.data(), dy.values.data(), dy.size());
  // J v leans towards dy, so a drift of J v does not cancel. A NaN in it must not excuse itself.
  if (random_signs && jv.drift > 0 && std::isfinite(forward_.sum))
    allowance_ += jv.drift * static_cast<double>(std::abs(forward_.sum - before));
  const auto [sum, squares] = effect_of(jv.bound, dy.values.data());
  if (random_signs) {
    random_sum_ += sum;
    random_squares_ += squares;
  } else {
    allowance_ += sum;
  }
}

void AdjointSums::add_forward_pass(Array got, reference::Estimate want, const Array* offset,
                                   const Array& dy, const Tensor& y) {
  const DType dtype = y.dtype;
  reference::Estimate jv{std::move(got), {}};
  for (Index i = 0; offset != nullptr && i < offset->size(); ++i) {
    const double constant = rounded_to(dtype, offset->values[i]);
    double& value = jv.value.values[i];
    // An infinite constant, such as a mask's, has no derivative.
    const bool is_constant = value == constant || (std::isnan(value) && std::isnan(constant));
    value = is_constant ? 0 : value - constant;
    if (!std::isfinite(constant)) want.value.values[i] = 0;
  }
  undefined_ |= exceeds(jv, format_of(dtype).largest) && overflows(want, dtype);
  jv.bound = std::move(want.bound);
  jv.drift = want.drift;
  add_output(jv, dy, y.fill.kind == FillKind::normal);
}

void AdjointSums::merge(const AdjointSums& other) {
  forward_.merge(other.forward_);
  backward_.merge(other.backward_);
  allowance_ += other.allowance_;
  random_sum_ += other.random_sum_;
  random_squares_ += other.random_squares_;
  elements_ += other.elements_;
  undefined_ |= other.undefined_;
}

Check AdjointSums::check(const Plan& plan, int tensor, bool by_derivative) const {
  const long double scale = std::max(forward_.scale(), backward_.scale());
  long double allowance =
      allowance_ +
      (random_squares_ > 0 ? std::min(random_sum_, 8 * std::sqrt(random_squares_)) : random_sum_);
  // In float64 the derivative rounds as much as the gradient does.
  if (by_derivative && plan.tensors[tensor].dtype == DType::float64) allowance *= 2;
  if (!by_derivative) allowance += rounding_of_summands(plan) * scale;
  // With a derivative, that side is the reference's own.
  const bool is_undefined = undefined_ || !std::isfinite(allowance_ + random_sum_) ||
                            (by_derivative && !std::isfinite(forward_.sum));
  const std::string& name = plan.tensors[tensor].name;
  Check check = is_undefined ? undefined_adjoint(name)
                             : adjoint_check(name, forward_.sum - backward_.sum, scale, allowance,
                                             plan.source->tolerance);
  check.step = first_use(plan, tensor);
  check.elements = is_undefined ? 0 : elements_;
  return check;
}

FillGenerator noise_for(const Plan& plan, const Tensor& tensor) {
  return {{}, DType::float64, plan.source->seed, "direction of " + tensor.name};
}

void turn_towards(const Array& gradient, Array& noise) {
  const auto factor = static_cast<double>(
      std::sqrt(noise.size() / sum_of_squares(gradient.values.data(), gradient.size())));
  if (std::isnormal(factor))
    add_scaled(gradient.values.data(), factor, noise.values.data(), noise.size());
}

}  // namespace distop
