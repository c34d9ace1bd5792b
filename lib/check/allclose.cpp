#include "check/allclose.hpp"

namespace distop {
namespace {

// By how much the tolerance is missed; a stray NaN or infinity is worst of all.
double excess(const Mismatch& mismatch) {
  const double error = std::abs(mismatch.got - mismatch.want) - mismatch.tolerance;
  return std::isnan(error) ? HUGE_VAL : error;
}

void include(Check& check, const Box& region, const Mismatch& worst) {
  Box hull;
  for (int d = 0; d < region.shape.size(); ++d) {
    const Range known = check.worst ? check.region.range(d) : region.range(d);
    hull.push_back(
        {std::min(known.start, region.start[d]), std::max(known.stop, region.range(d).stop)});
  }
  check.region = hull;
  check.passed = false;
  if (!check.worst ||
      std::pair(excess(worst), -worst.rank) > std::pair(excess(*check.worst), -check.worst->rank)) {
    check.worst = worst;
  }
}

}  // namespace

Closeness::Closeness(DType dtype, const Tolerance& stated)
    : dtype_(dtype),
      stated_(stated.atol || stated.rtol),
      atol_(stated.atol.value_or(1e-8)),
      rtol_(stated.rtol.value_or(1e-5)) {}

bool Closeness::accepts_special(double got, double want, double bound) const {
  if (std::isnan(want)) return std::isnan(got);
  // Integer sums wrap, and a constant such as a pad's value is stored as the dtype can.
  if (got == rounded_to(dtype_, want)) return true;
  if (is_integer(dtype_)) return false;
  if (std::isfinite(got) || !std::isfinite(want)) return false;
  // The right value may overflow the dtype.
  return std::isinf(got) && got * want > 0 && std::abs(want) + bound > format_of(dtype_).largest;
}

void Comparison::add_run(Index position, Index in_block, Index in_whole, Index count,
                         const double* got, const double* want, const double* bounds) {
  check_.elements += count;
  double largest = check_.max_abs_error;
  for (Index i = 0; i < count; ++i) {
    const double error = std::abs(got[i] - want[i]);
    if (error > largest && std::isfinite(error)) largest = error;
    const double bound = bounds == nullptr ? 0 : bounds[i];
    if (closeness_.accepts(got[i], want[i], bound) ||
        (may_not_be_finite_ && !std::isfinite(got[i])))
      continue;
    record({placed_->layout().mesh.rank_at(position),
            placed_->index_of(position, in_block + i, in_whole + i), got[i], want[i],
            closeness_.tolerance(want[i], bound)});
  }
  check_.max_abs_error = largest;
}

void Comparison::add_block(const Combined& block, const reference::Estimate& want) {
  may_not_be_finite_ = want.may_not_be_finite;
  placed_->for_each_run(block.position, [&](Index in_block, Index in_whole, Index count) {
    add_run(block.position, in_block, in_whole, count, &block.values.values[in_block],
            &want.value.values[in_whole], want.bound.empty() ? nullptr : &want.bound[in_whole]);
  });
}

void Comparison::record(Mismatch mismatch) {
  constexpr std::size_t most_samples = 512;
  std::vector<Dims>& samples = check_.samples;
  if (check_.mismatches++ % sample_step_ == 0) samples.push_back(mismatch.index);
  if (samples.size() == most_samples) {
    for (std::size_t i = 0; i < most_samples / 2; ++i) samples[i] = samples[2 * i];
    samples.resize(most_samples / 2);
    sample_step_ *= 2;
  }
  include(check_, {mismatch.index, Dims::filled(mismatch.index.size(), 1)}, mismatch);
}

void merge_into(Check& check, const Check& other) {
  check.elements += other.elements;
  check.mismatches += other.mismatches;
  check.max_abs_error = std::max(check.max_abs_error, other.max_abs_error);
  if (other.worst) include(check, other.region, *other.worst);
}

}  // namespace distop
