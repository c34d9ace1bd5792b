#include "reference/engine/rounding.hpp"

#include <algorithm>
#include <array>

namespace distop::reference {

void PatternSampler::add(std::span<const double> values) {
  // Short stretches from all over the data stand for the whole. Zeros add nothing to a sum.
  constexpr Index stretch = 32;
  const Index size = std::ssize(values);
  const Index step = std::max(stretch, size / 16);
  for (Index start = 0; start < size; start += step) {
    if (size >= stretch) before_ = {};
    for (const double value : values.subspan(start, std::min(stretch, size - start))) {
      if (value == 0) continue;
      if (before_[1] != 0) {
        const double change = value - before_[1];
        const double bend = std::abs(change - (before_[1] - before_[0]));
        ++pairs_;
        flips_ += (value < 0) != (before_[1] < 0) ? 1 : 0;
        repeats_ += change == 0 || bend < 1e-3 * std::abs(change) ? 1 : 0;
      }
      before_ = {before_[1], value};
    }
  }
}

void PatternSampler::merge(const PatternSampler& other) {
  pairs_ += other.pairs_;
  flips_ += other.flips_;
  repeats_ += other.repeats_;
}

DataPattern PatternSampler::pattern() const {
  if (pairs_ < 8 || 3 * repeats_ > pairs_) return DataPattern::regular;
  return 4 * flips_ > pairs_ ? DataPattern::signed_noise : DataPattern::varied;
}

Precision Precision::of(DType dtype, int early_roundings, Index ranks) {
  const FloatFormat stored = format_of(dtype);
  const FloatFormat computed = format_of(accumulator_of(dtype));
  // The reference rounds too, and in float64 as much as the op does.
  const double arithmetic = computed.unit * (dtype == DType::float64 ? 2 : 1);
  const double stores = 1 + (early_roundings > 0 ? static_cast<double>(ranks) : 0);
  // Libraries may flush subnormal numbers to zero.
  const double smallest_normal = is_integer(dtype) ? 0 : computed.smallest / computed.unit;
  return {.arithmetic = arithmetic,
          .storage = stored.unit,
          .early = is_16_bit(dtype) ? static_cast<double>(early_roundings) : 0,
          .floor = std::max(stores * stored.smallest, smallest_normal),
          .least_normal = is_integer(dtype) ? 0 : stored.smallest / (2 * stored.unit),
          .largest = stored.largest,
          .accumulator = computed.unit};
}

}  // namespace distop::reference
