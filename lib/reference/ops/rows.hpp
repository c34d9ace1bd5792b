#pragma once

#include "reference/engine/row_formula.hpp"

// The formulas that the reductions and the normalisations share.
namespace distop::reference {

inline double largest_of(const NumberRow& x, Row& row) { return row.extreme(x, 1).value(1).value; }

// log(sum(exp(x))), as the sum of these two.
struct LogSumExp {
  Number rest;
  double shift = 0;

  Number total() const { return rest + shift; }
};

inline LogSumExp logsumexp(const NumberRow& x, double largest, Row& row) {
  if (row.is_swept()) return {};
  const double shift = std::isfinite(largest) ? largest : 0;
  return {log(row.sum(exp(x - shift))), shift};
}

// The logsumexp as a softmax needs it. One infinite element makes the whole row NaN.
inline Number normalizer_of(const NumberRow& x, double largest, Row& row) {
  const LogSumExp parts = logsumexp(x, largest, row);
  Number normalizer = largest == HUGE_VAL ? Number(NAN) : parts.total();
  // A program may store its logsumexp, but from 16 on that costs too many digits to be sound.
  constexpr double largest_stored = 16;
  if (std::abs(normalizer.value) >= largest_stored) {
    normalizer.stored = parts.rest.stored;
    normalizer.stored.shared += Stores::one(largest_stored / 2);
  }
  return normalizer;
}

// exp(x) over its sum, of which `normalizer` is the logarithm.
inline NumberRow weights_of(const NumberRow& x, const Number& normalizer, const Row& row) {
  return row.is_swept() ? NumberRow::zeros(x.size()) : exp(x - normalizer);
}

}  // namespace distop::reference
