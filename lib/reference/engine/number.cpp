#include "reference/engine/number.hpp"

namespace distop::reference {
namespace {

// How far a store may move `value`, in units of the roundoff.
double limit_of_store(double value, Cost cost) {
  if (cost.roundings == 0 || !std::isnormal(value)) return 0;
  // A program's value may have crossed into the next power of two.
  const double size =
      cost.has_known_scale ? std::ldexp(1.0, std::ilogb(1.02 * value)) : std::abs(value);
  return std::max(size, Computing::precision().least_normal);
}

}  // namespace

Number with_stores(Number result, const Number& a, double by_a, const Number& b, double by_b,
                   Cost cost) {
  for (const auto& [x, by_x] : {std::pair{&a, by_a}, {&b, by_b}}) {
    result.stored.own += x->stored.own.times(by_x);
    result.stored.shared += x->stored.shared.times(by_x);
    if (by_x != 0 && x->lean != 0) result.lean += by_x * x->lean;
    result.varies_in_row |= x->varies_in_row;
    result.may_overflow |= x->may_overflow;
  }
  const double limit = limit_of_store(result.value, cost);
  if (result.varies_in_row) {
    result.stored.own += Stores::one(limit);
    result.may_overflow |= limit > 0 && std::abs(result.value) > Computing::precision().largest;
  } else {
    result.stored.shared += Stores::one(limit);
    result.lean += limit;
  }
  return result;
}

void add_roundings(Number& x, double norm) {
  if (!Computing::precision().foreign || !std::isnormal(norm)) return;
  x.rounding.error += 4 * norm;
  x.stored.own += {most_deviations * norm, 2 * norm * norm};
}

Number magnified(Number x, double factor) {
  if (x.rounding.error > 0) x.rounding.error *= factor;
  x.stored = {x.stored.own.times(factor), x.stored.shared.times(factor)};
  return x;
}

}  // namespace distop::reference
