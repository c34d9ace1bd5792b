#pragma once

#include <cmath>

#include "core/dims.hpp"

// Lets the compiler call glibc's vector forms of these in a loop. glibc declares them only under
// -ffast-math, which would break infinities and NaN.
#if defined(DISTOP_HAS_LIBMVEC) && !defined(__clang__)
// NOLINTBEGIN(readability-redundant-declaration)
extern "C" {
[[gnu::simd("notinbranch")]] double exp(double) noexcept;
[[gnu::simd("notinbranch")]] float expf(float) noexcept;
[[gnu::simd("notinbranch")]] double log(double) noexcept;
}
// NOLINTEND(readability-redundant-declaration)
#endif

namespace distop::cpu {

// The scalar form rounds differently. A loop of this length has no scalar tail, so a result does
// not depend on where in a row its element lies.
constexpr Index in_whole_vectors(Index length) {
  constexpr Index widest = 16;
  return (length + widest - 1) / widest * widest;
}

}  // namespace distop::cpu
