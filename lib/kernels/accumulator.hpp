#pragma once

#include <cmath>

#include "core/dims.hpp"
#include "core/reduce.hpp"

namespace distop {

// Combines terms one by one. A logsumexp is kept as `value + log(weight)`, where `value` is the
// largest term so far, so that nothing overflows.
struct Accumulator {
  double value;
  double weight;

  DISTOP_SHARED static Accumulator neutral(Reduce reduce) { return {neutral_of(reduce), 0}; }
  DISTOP_SHARED void include(Reduce reduce, Accumulator other) {
    const double term = other.value;
    if (reduce == Reduce::sum) {
      value += term;
    } else if (std::isnan(term) || (reduce == Reduce::min ? term < value : term > value)) {
      if (reduce == Reduce::logsumexp)
        weight = weight == 0 ? other.weight : weight * std::exp(value - term) + other.weight;
      value = term;
    } else if (reduce == Reduce::logsumexp) {
      weight += term == value ? other.weight : other.weight * std::exp(term - value);
    }
  }
  DISTOP_SHARED double result(Reduce reduce) const {
    return reduce == Reduce::logsumexp ? value + std::log(weight) : value;
  }
};

}  // namespace distop
