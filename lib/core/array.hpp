#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/dims.hpp"

namespace distop {

// A row-major array on the host. float64 holds every dtype exactly (int64 up to 2^53), so files,
// the reference and the checks need no other type.
struct Array {
  Dims shape;
  std::vector<double> values;

  static Array zeros(const Dims& shape) { return {shape, std::vector<double>(volume(shape))}; }
  Index size() const { return std::ssize(values); }
  friend bool operator==(const Array&, const Array&) = default;
};

inline bool all_finite(const std::vector<double>& values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

constexpr double largest_exact_integer = 0x1p53;

}  // namespace distop
