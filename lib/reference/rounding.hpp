#pragma once

#include <cmath>
#include <span>

#include "core/dtype.hpp"

// How far a correct result may lie from the exact one.
namespace distop::reference {

// What data looks like to a long sum. Equal or evenly spaced terms round the same way every time,
// so their errors grow with the count; varied terms' errors grow with its root; and terms of random
// sign also keep the running sum small.
enum class Texture { regular, varied, signed_noise };

// Tells the texture of data that comes in parts.
class Grain {
 public:
  void add(std::span<const double> values);
  void merge(const Grain& other);
  Texture texture() const;

 private:
  Index pairs_ = 0;
  Index flips_ = 0;
  Index repeats_ = 0;
  std::array<double, 2> before_{};
};

struct Doubt {
  double error = 0;   // in roundings: multiply by the arithmetic's unit
  double spread = 0;  // how large the sum of a part of the terms may be
};

// For a sum of `count` terms with the Euclidean norm `norm`, added in any order.
inline Doubt doubt_of_sum(double sum, double norm, double count, Texture texture) {
  constexpr double longest_chain = 1 << 17;  // libraries split longer sums into blocks
  const double root = std::sqrt(count);
  const double magnitude = std::max(root * norm, std::abs(sum));
  const double spread =
      texture == Texture::signed_noise ? std::min(magnitude, std::abs(sum) + 6 * norm) : magnitude;
  const double chain = texture == Texture::regular ? std::min(count, longest_chain) : 0;
  return {(std::max(chain, std::min(count, 2 * root)) + 2) * spread, spread};
}

struct Precision {
  double arithmetic = 0;      // the unit roundoff of products and sums
  double storage = 0;         // that of the dtype
  double early = 0;           // how often parts of a sum are stored before it is complete
  double floor = 0;           // what underflow may lose
  double product = 0;         // that of a product's factors, where they are cut short as in TF32
  double largest = HUGE_VAL;  // that the dtype holds
  // Another program's results, which may compute coordinates in float32, or statistics in the
  // dtype.
  bool foreign = false;

  static Precision of(DType dtype, int early_roundings = 0, Index ranks = 1);

  bool part_may_overflow(Doubt doubt) const { return early > 0 && doubt.spread > largest; }
  // 0 where nothing is rounded.
  double bound(double value, Doubt doubt) const {
    if (doubt.error == 0 && value != 0) return 0;
    // The margin is for second-order terms, and for rounding twice on the way to 16 bits.
    return arithmetic * doubt.error + product * doubt.spread +
           1.01 * storage * (std::abs(value) + early * doubt.spread) + floor;
  }
};

}  // namespace distop::reference
