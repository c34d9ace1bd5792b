#pragma once

#include <cuda_runtime_api.h>

#include "core/dtype.hpp"
#include "kernels/accumulator.hpp"

// A kernel is a struct that says what one thread does, and one of these three runs it. nvcc takes
// them from launch.cuh. The tests' double has its own, which run the same structs on the host.
//
// No kernel indexes a local array by a variable, which would move it from registers to memory, and
// none uses atomics, so each gives the same bits every time.
namespace distop::cuda {

constexpr int warp_size = 32;
constexpr Index threads_to_fill_a_gpu = 1 << 19;

// A thread loads a run of this many elements before it waits for any, which keeps enough bytes on
// their way, and spreads the cost of finding them.
template <typename T>
constexpr int run_length = sizeof(T) == 8 ? 4 : 8;

// What a dtype's elements are computed in.
template <typename Stored>
using Arithmetic = std::conditional_t<std::is_same_v<Stored, double>, double, float>;

// `kernel(thread)` for each thread.
template <typename Kernel>
void launch(cudaStream_t stream, Index threads, const Kernel& kernel);

// A team is a power of two of neighbouring threads, its lanes, within a warp. Each lane gives an
// Accumulator, `kernel.part(team, lane)`. If `kernel.combines()`, they are combined by
// `kernel.reduce()`, and one lane calls `kernel.finish(team, total)`.
template <typename Kernel>
void launch_teams(cudaStream_t stream, Index teams, int lanes, const Kernel& kernel);

// Each team has one lane or a warp, and takes the line `kernel.line(team)`. That has a `length`, a
// `start`, `term(i)` and `store(i, running_sum)`. One lane then calls `kernel.finish(team, sum)`.
template <typename Kernel>
void launch_scans(cudaStream_t stream, Index teams, int lanes, const Kernel& kernel);

// Takes a flat index apart, the innermost dimension first.
struct Digits {
  Index rest;

  DISTOP_SHARED Index next(Index extent) {
    const auto all = static_cast<std::uint64_t>(rest);
    const auto base = static_cast<std::uint64_t>(extent);
    rest = all < base ? 0 : static_cast<Index>(all / base);
    return static_cast<Index>(all) - rest * extent;
  }
};

// Calls `visit(k)` for each k below Count, unrolled.
template <int Count, typename Visit>
[[gnu::always_inline]] DISTOP_SHARED inline void unrolled(Visit visit) {
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
  for (int k = 0; k < Count; ++k) visit(k);
}

// Calls `visit` with a value of the type that stores a floating-point dtype.
template <typename Visit>
void with_float_type(DType dtype, Visit visit) {
  DISTOP_ASSERT(!is_integer(dtype), "a kernel for floating-point data gets integers");
  with_type(dtype, [&]<typename T>(T zero) {
    if constexpr (!std::is_integral_v<T>) visit(zero);
  });
}

}  // namespace distop::cuda

#ifdef __CUDACC__
#include "kernels/cuda/launch.cuh"
#endif
