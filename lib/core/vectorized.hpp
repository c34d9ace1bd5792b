#pragma once

#include "core/dims.hpp"

// Compiles a function for several instruction sets; the loader picks the best that the CPU has.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
#define DISTOP_VECTORIZED [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define DISTOP_VECTORIZED
#endif

// Promises g++ that no iteration of the next loop reads what an earlier one wrote, so that it can
// vectorise the loop. clang warns of this pragma.
#ifdef __clang__
#define DISTOP_INDEPENDENT_ITERATIONS
#else
#define DISTOP_INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

namespace distop {

// A long sum runs in a fixed number of lanes, so that it vectorises, and so that every instruction
// set adds in the same order.
constexpr Index lanes = 32;
using Lanes = std::array<double, lanes>;

// Calls `add(i, lane)` for each i below `count`.
template <typename Add>
[[gnu::always_inline]] inline void in_lanes(Index count, Add add) {
  Index i = 0;
  for (; i + lanes <= count; i += lanes) {
    // Unrolled, it would be vectorised across the outer loop, with shuffles.
#pragma GCC unroll 1
    for (Index lane = 0; lane < lanes; ++lane) add(i + lane, lane);
  }
  for (Index lane = 0; i + lane < count; ++lane) add(i + lane, lane);
}

}  // namespace distop
