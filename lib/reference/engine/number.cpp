#include "reference/engine/number.hpp"

namespace distop::reference {
namespace {

// How far a store may move `value`, in units of the roundoff.
double limit_of_store(double value, Cost cost) {
  if (cost.roundings == 0 || !std::isnormal(value)) return 0;
  // A program's value may have crossed into the next power of two.
  constexpr std::uint64_t exponent = 0x7ffULL << 52;
  const auto power = same_bits<double>(same_bits<std::uint64_t>(1.02 * value) & exponent);
  const double size = cost.has_known_scale ? power : std::abs(value);
  return std::max(size, Computing::precision().least_normal);
}

}  // namespace

Number with_stores(Number result, const Number& a, double by_a, const Number& b, double by_b,
                   Cost cost) {
  const Precision& precision = Computing::precision();
  result.varies_in_row |= a.varies_in_row || b.varies_in_row;
  result.may_overflow |= a.may_overflow || b.may_overflow;
  if (result.varies_in_row && std::isfinite(result.value))
    result.may_overflow |= std::abs(result.value) > precision.largest;
  if (!precision.stores_intermediates()) return result;

  result.stored.own += a.stored.own.times(by_a);
  result.stored.own += b.stored.own.times(by_b);
  result.stored.shared += a.stored.shared.times(by_a);
  result.stored.shared += b.stored.shared.times(by_b);
  result.lean += times(by_a, a.lean) + times(by_b, b.lean);
  const double limit = limit_of_store(result.value, cost);
  if (result.varies_in_row) {
    result.stored.own += Stores::one(limit);
  } else {
    result.stored.shared += Stores::one(limit);
    result.lean += limit;
  }
  return result;
}

void add_roundings(Number& x, double norm) {
  if (!Computing::precision().foreign || !std::isnormal(norm)) return;
  x.rounding.error += 4 * norm;
  (x.varies_in_row ? x.stored.own : x.stored.shared) += {most_deviations * norm, 2 * norm * norm};
}

Number magnified(Number x, double factor) {
  if (x.rounding.error > 0) x.rounding.error *= factor;
  x.stored = {x.stored.own.times(factor), x.stored.shared.times(factor)};
  return x;
}

}  // namespace distop::reference
