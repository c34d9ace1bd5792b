#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "core/dtype.hpp"

// How far a correct result may lie from the exact one.
//
// One rounding moves a number v by at most u |v|, where u is the unit roundoff. A sum of n terms
// rounds each running sum. The order is unknown, so let s, the *spread*, be as large as the sum of
// any part of the terms can be. Each addition then errs by at most u s, and
//
//   error <= (additions that count + 2) u s
//
// where the 2 is for forming the terms. Both factors follow from the terms' Euclidean norm:
//
// - s <= sum |t| <= sqrt(n) norm, by Cauchy-Schwarz. A sum of terms of random sign is a random walk
//   whose standard deviation is the norm, so there s <= |sum| + 6 norm.
// - Roundings of varied terms are independent, and n of them count as 2 sqrt(n). Equal or evenly
//   spaced terms round the same way every time, and all n count.
//
// Any other operation passes its arguments' errors on by its partial derivatives, and adds its own
// roundings (number.hpp). All of that is counted in roundings, as an ErrorBound. Precision::bound()
// then multiplies by u, and adds what storing the result, or parts of it, in the dtype may cost.
namespace distop::reference {

// What data looks like to a long sum: equal or evenly spaced, varied, or also random in sign.
enum class DataPattern { regular, varied, signed_noise };

// Tells the pattern of data that comes in parts.
class PatternSampler {
 public:
  void add(std::span<const double> values);
  void merge(const PatternSampler& other);
  DataPattern pattern() const;

 private:
  Index pairs_ = 0;
  Index flips_ = 0;
  Index repeats_ = 0;
  std::array<double, 2> before_{};
};

struct ErrorBound {
  double error = 0;   // in roundings: multiply by the arithmetic's unit
  double spread = 0;  // how large the sum of a part of the terms may be
};

// error_of_sum() covers chains of up to this many additions, and Precision::drift() longer ones.
constexpr double longest_block = 1 << 17;
// How far beyond their norm a sum of terms of random sign is taken to stray.
constexpr double most_deviations = 6;

// For a sum of `count` terms with the Euclidean norm `norm`, added in any order.
inline ErrorBound error_of_sum(double sum, double norm, double count, DataPattern pattern) {
  const double root = std::sqrt(count);
  const double magnitude = std::max(root * norm, std::abs(sum));
  const double spread = pattern == DataPattern::signed_noise
                            ? std::min(magnitude, std::abs(sum) + most_deviations * norm)
                            : magnitude;
  const double chain = pattern == DataPattern::regular ? std::min(count, longest_block) : 0;
  return {(std::max(chain, std::min(count, 2 * root)) + 2) * spread, spread};
}

// How the terms of a sum are added.
enum class Accumulation {
  blocked,    // in blocks or in float64, as distop's own kernels do
  chained,    // perhaps one after another, however many they are, as a library may do
  truncated,  // the same on tensor cores, which round toward zero
};

struct Precision {
  double arithmetic = 0;      // the unit roundoff of products and sums
  double storage = 0;         // that of the dtype
  double early = 0;           // how often parts of a sum are stored before it is complete
  double floor = 0;           // what underflow may lose
  double least_normal = 0;    // of the dtype; a smaller number is rounded as coarsely as this one
  double product = 0;         // that of a product's factors, where they are cut short as in TF32
  double largest = HUGE_VAL;  // that the dtype holds
  // Another program's results. It may compute coordinates in float32, or a variance in one pass.
  bool foreign = false;
  // These four are for storage_error.hpp, which takes the place of `early` for such a program.
  double ranks_per_sum = 1;        // of the result
  double ranks_per_statistic = 1;  // of a row
  bool has_partial_operand = false;
  bool rounds_parts = false;  // each rank's, even where it is exact, to a gradient's own dtype
  Accumulation accumulation = Accumulation::blocked;
  double longest_chain = HUGE_VAL;  // less than a sum's terms where ranks share them
  double accumulator = 0;           // the unit roundoff of the running sum

  static Precision of(DType dtype, int early_roundings = 0, Index ranks = 1);

  bool stores_intermediates() const { return foreign && storage > accumulator; }

  // What a part of a sum may reach and stay finite. Only float16 holds less than its accumulator.
  double largest_part() const {
    const bool is_stored = early > 0 || foreign;
    return is_stored || storage == accumulator ? largest : std::numeric_limits<float>::max();
  }
  bool part_may_overflow(ErrorBound rounding) const { return rounding.spread > largest_part(); }

  // The errors of a long chain lean one way, so they add up. This is the share of a sum of one sign
  // that they may take, beyond error_of_sum(). With u the accumulator's unit and x = u times the
  // length of the chain:
  //
  // - Rounding to nearest moves a term by up to u times the running sum, which is on average half
  //   the total. Regular terms all move the same way: x / 2.
  // - Varied terms move both ways, but those below the sum's last digit are lost. Simulated,
  //   that took x / 110 of terms that span five decades, and x^2 / 40 of uniform numbers' products.
  // - A tensor core cuts each term off 0 (V100), 1 (A100) or 2 (H100) bits below the sum's last
  //   digit, which is on average at most 1.5 u of the sum. Regular terms may all lose a whole
  //   digit: 3 x / 4. Varied ones lose half a digit: 3 x / 8, and x / 2 with a margin.
  //
  // A sum that has lost more than a quarter is wrong, however that came about.
  double drift(double terms, DataPattern pattern) const {
    if (accumulation == Accumulation::blocked) return 0;
    const double count = std::min(terms, longest_chain);
    const bool truncates = accumulation == Accumulation::truncated;
    const double x = count * accumulator;
    const double beyond_a_block = std::max(count - longest_block, 0.0) * accumulator;
    const double regular = beyond_a_block * (truncates ? 0.75 : 0.5);
    const double varied = truncates ? x / 2 : x / 64 + x * x / 16;
    return std::min(pattern == DataPattern::regular ? regular : varied, 0.25);
  }

  // What drift() is a share of. Terms of random sign lose as much upward as downward, so only that
  // part of their sum counts which chance does not explain. A tensor core also cuts the running sum
  // itself, once for each group of 4 to 16 terms.
  double drifting(double sum, double norm, ErrorBound rounding, DataPattern pattern) const {
    if (pattern != DataPattern::signed_noise) return rounding.spread;
    const double one_sided = std::max(std::abs(sum) - most_deviations * norm, 0.0);
    return one_sided + (accumulation == Accumulation::truncated ? rounding.spread / 8 : 0);
  }

  // The margin is for second-order terms, and for rounding twice on the way to 16 bits.
  double store_of(double value) const { return 1.01 * storage * std::abs(value); }
  double before_last_store(ErrorBound rounding) const {
    return arithmetic * rounding.error + product * rounding.spread +
           store_of(early * rounding.spread) + floor;
  }
  // 0 where nothing is rounded.
  double bound(double value, ErrorBound rounding) const {
    if (rounding.error == 0 && value != 0) return 0;
    return before_last_store(rounding) + store_of(value);
  }
};

}  // namespace distop::reference
