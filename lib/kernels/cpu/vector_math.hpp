#pragma once

#include <cmath>
#include <type_traits>

#include "core/dims.hpp"

// Lets the compiler call glibc's vector forms of these in a loop. glibc declares them only under
// -ffast-math, which would break infinities and NaN. It states an error of at most 4 units in the
// last place, which is what the bounds allow distop's own kernels.
#if defined(DISTOP_HAS_LIBMVEC) && !defined(__clang__)
// NOLINTBEGIN(readability-redundant-declaration)
extern "C" {
[[gnu::simd("notinbranch")]] double exp(double) noexcept;
[[gnu::simd("notinbranch")]] float expf(float) noexcept;
[[gnu::simd("notinbranch")]] double log(double) noexcept;
[[gnu::simd("notinbranch")]] float logf(float) noexcept;
#ifdef DISTOP_HAS_VECTOR_ERF
[[gnu::simd("notinbranch")]] float erff(float) noexcept;
[[gnu::simd("notinbranch")]] float log1pf(float) noexcept;
[[gnu::simd("notinbranch")]] float tanhf(float) noexcept;
#endif
}
// NOLINTEND(readability-redundant-declaration)
#endif

namespace distop::cpu {

// The floats in the widest vector.
constexpr Index vector_length = 16;

template <typename T>
using BitsOf = std::conditional_t<std::is_same_v<T, float>, std::uint32_t, std::uint64_t>;

// The scalar form rounds differently. A loop of this length has no scalar tail, so a result does
// not depend on where in a row its element lies.
constexpr Index in_whole_vectors(Index length) {
  return (length + vector_length - 1) / vector_length * vector_length;
}

}  // namespace distop::cpu
