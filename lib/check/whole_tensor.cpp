#include "check/whole_tensor.hpp"

#include <set>

namespace distop {
namespace {

// How many standard deviations a right result may stray: it does so once in 500 million.
constexpr double most_chance = 6;
// A store's deviation is taken as half of its limit, and reaches 0.58 just above a power of two.
constexpr double size_margin = 1.25;

double share_of(const Mismatch& element) {
  return std::abs(element.got - element.want) / element.tolerance;
}

}  // namespace

bool vary(std::span<const double> values) {
  constexpr Index most_samples = 1024;
  const Index size = std::ssize(values);
  std::set<double> distinct;
  Index samples = 0;
  for (Index n = 0; n < std::min(size, most_samples); ++n) {
    // Steps of the golden ratio fall in with no period of the data.
    const double place = std::fmod(static_cast<double>(n) * std::numbers::phi, 1.0);
    const double value =
        values[size <= most_samples ? n : static_cast<Index>(place * static_cast<double>(size))];
    if (value == 0 || !std::isfinite(value)) continue;
    distinct.insert(std::abs(value));
    ++samples;
  }
  return 3 * std::ssize(distinct) > samples;
}

void WholeTensorTest::expect(const reference::Patch& tile, const reference::Estimate& want,
                             DType dtype) {
  const FloatFormat format = format_of(dtype);
  const bool is_independent = !want.noise.empty() && operands_vary_ && vary(want.value.values);
  std::vector<double> allowed(want.value.size());
  if (hidden_ != nullptr) map_->copy_out(hidden_->elements, tile, allowed.data());
  Expected& sums = arrays_[tile.array];
  counts_.assign(want.value.size(), false);
  for (Index i = 0; i < want.value.size(); ++i) {
    const long double size = std::abs(want.value.values[i]);
    counts_[i] = size + want.bound_at(i) + allowed[i] <= format.largest;
    if (!counts_[i]) continue;
    reference::Noise noise{.random = 0, .alike = want.bound_at(i)};
    if (is_independent) {
      noise = want.noise[i];
      noise.alike += format.unit * static_cast<double>(size);
    }
    sums.value_squares += size * size;
    sums.random_squares += std::pow(static_cast<long double>(noise.random), 2);
    sums.alike_squares += std::pow(static_cast<long double>(noise.alike), 2);
    sums.random_along_squares += std::pow(size * noise.random, 2);
    sums.alike_along += size * noise.alike;
    sums.largest_random = std::max(sums.largest_random, noise.random);
  }
}

void WholeTensorTest::add_part(const reference::Patch& tile, const Block& part,
                               const CombinedBlock& block, const reference::Estimate& want) {
  const Layout& layout = map_->layout();
  const Index replica =
      map_->rankwise()
          ? 0
          : layout.mesh.place(layout.replica_axes(), layout.mesh.coordinates(block.position));
  Found& sums = found_[{tile.array, replica}];
  for_each_shared_run(part, tile.box, [&](Index in_part, Index in_tile, Index count) {
    for (Index i = 0; i < count; ++i) {
      const double got = block.values.values[in_part + i];
      const double value = want.value.values[in_tile + i];
      if (!counts_[in_tile + i] || !std::isfinite(got) || got == value) continue;
      const long double error = static_cast<long double>(got) - value;
      sums.error_squares += error * error;
      sums.error_along += error * value;
      const double bound = want.bound_at(in_tile + i);
      if (farthest_ && !(std::abs(got - value) > share_of(*farthest_) * bound)) continue;
      farthest_ = {layout.mesh.rank_at(block.position), index_in(tile.box, in_tile + i), got, value,
                   bound};
    }
  });
}

// Independent errors are about orthogonal to all else, and the norm exceeds its mean by no more
// than the largest of them strays.
WholeTensorTest::Allowed WholeTensorTest::allowed_in(Index array) const {
  const Expected& sums = arrays_[array];
  Allowed limits{.size = std::hypot(std::sqrt(sums.alike_squares),
                                    size_margin * std::sqrt(sums.random_squares)) +
                         most_chance * sums.largest_random,
                 .along = sums.alike_along + most_chance * std::sqrt(sums.random_along_squares)};
  if (hidden_ != nullptr) {
    limits.size += hidden_->sizes[array];
    limits.along += hidden_->alongs[array];
  }
  return limits;
}

void WholeTensorTest::finish(Check& check) const {
  std::optional<WholeError> worst;
  const auto share = [](const WholeError& e) { return std::max(e.size.share(), e.bias.share()); };
  for (const auto& [key, found] : found_) {
    const long double squares = arrays_[key.first].value_squares;
    if (squares == 0) continue;
    const Allowed limits = allowed_in(key.first);
    const auto over = [](long double value, long double tolerance, long double scale) {
      return Measure{static_cast<double>(value / scale), static_cast<double>(tolerance / scale)};
    };
    const WholeError error{
        .size = over(std::sqrt(found.error_squares), limits.size, std::sqrt(squares)),
        .bias = over(found.error_along, limits.along, squares)};
    if (!worst || share(error) > share(*worst)) worst = error;
  }
  if (!worst) return;
  check.whole = worst;
  check.share = std::max(check.share, share(*worst));
  // The margin is for the rounding of these sums, where every element is at its bound.
  if (check.passed && share(*worst) > 1 + 1e-9) {
    check.passed = false;
    check.worst = farthest_;
    check.region = map_->box_of(0);
  }

  long double tolerances = 0;
  for (Index array = 0; array < map_->arrays(); ++array) {
    const Allowed limits = allowed_in(array);
    const long double squares = arrays_[array].value_squares;
    tolerances += limits.size * limits.size;
    const auto rejects_loss_of = [&](long double share) {
      return share * std::sqrt(squares) > limits.size || share * squares > limits.along;
    };
    check.sensitivity.rejects_zeros |= rejects_loss_of(1);
    check.sensitivity.rejects_half |= rejects_loss_of(0.5);
  }
  // An element that may be anything takes no part here, and leaves the resolution infinite.
  if (std::isfinite(check.sensitivity.tolerances))
    check.sensitivity.tolerances = std::min(check.sensitivity.tolerances, tolerances);
}

}  // namespace distop
