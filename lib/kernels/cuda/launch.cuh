#pragma once

#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include "kernels/cuda/status.hpp"

// See launch.hpp.
namespace distop::cuda {

constexpr int threads_per_block = 128;
// Left to itself, ptxas spills registers to fit one more block.
constexpr int fewest_resident_blocks = 3;
constexpr int warps_per_block = threads_per_block / warp_size;

__device__ inline Index own_thread() { return Index{blockIdx.x} * threads_per_block + threadIdx.x; }

template <typename Kernel>
__global__ void __launch_bounds__(threads_per_block, fewest_resident_blocks)
    each_thread(Index threads, const __grid_constant__ Kernel kernel) {
  if (own_thread() < threads) kernel(own_thread());
}

template <typename Kernel>
__global__ void __launch_bounds__(threads_per_block, fewest_resident_blocks)
    each_team(Index teams, int lanes, const __grid_constant__ Kernel kernel) {
  using WarpReduce = cub::WarpReduce<Accumulator>;
  __shared__ typename WarpReduce::TempStorage storage[warps_per_block];
  const Index team = own_thread() >> (__ffs(lanes) - 1);
  const int lane = static_cast<int>(threadIdx.x) & (lanes - 1);
  const Reduce reduce = kernel.reduce();
  // The threads beyond the last team still belong to a warp that combines.
  Accumulator total = team < teams ? kernel.part(team, lane) : Accumulator::neutral(reduce);
  if (!kernel.combines()) return;
  if (lanes > 1) {
    const auto combine = [reduce](Accumulator a, Accumulator b) {
      a.include(reduce, b);
      return a;
    };
    WarpReduce warp(storage[threadIdx.x / warp_size]);
    total = warp.HeadSegmentedReduce(total, lane == 0, combine);
  }
  if (team < teams && lane == 0) kernel.finish(team, total);
}

template <typename Kernel>
__global__ void __launch_bounds__(threads_per_block, fewest_resident_blocks)
    each_scan(Index teams, int lanes, const __grid_constant__ Kernel kernel) {
  using WarpScan = cub::WarpScan<double>;
  __shared__ typename WarpScan::TempStorage storage[warps_per_block];
  constexpr int run = 8;
  const Index team = lanes == 1 ? own_thread() : own_thread() / warp_size;
  const int lane = static_cast<int>(threadIdx.x) & (lanes - 1);
  if (team >= teams) return;
  const auto line = kernel.line(team);
  double carry = line.start;
  for (Index first = 0; first < line.length; first += run * lanes) {
    const auto place_of = [&](int k) { return first + k * lanes + lane; };
    std::array<decltype(line.term(0)), run> terms{};
    unrolled<run>([&](int k) {
      if (place_of(k) < line.length) terms[k] = line.term(place_of(k));
    });
    unrolled<run>([&](int k) {
      double sum = convert<double>(terms[k]);
      double of_all = sum;
      if (lanes > 1) WarpScan(storage[threadIdx.x / warp_size]).InclusiveSum(sum, sum, of_all);
      if (place_of(k) < line.length) line.store(place_of(k), carry + sum);
      carry += of_all;
    });
  }
  if (lane == 0) kernel.finish(team, carry);
}

// A grid has up to 2^31 blocks, which is more threads than a GPU has bytes.
template <typename... Parameters, typename... Arguments>
void start(void (*function)(Parameters...), cudaStream_t stream, Index threads,
           const Arguments&... arguments) {
  static_assert((sizeof(Parameters) + ...) <= 4096, "beyond the limit on a kernel's arguments");
  const auto blocks = static_cast<unsigned>(ceil_div(threads, threads_per_block));
  function<<<blocks, threads_per_block, 0, stream>>>(arguments...);
  check(cudaGetLastError(), "starting a kernel");
}

template <typename Kernel>
void launch(cudaStream_t stream, Index threads, const Kernel& kernel) {
  start(each_thread<Kernel>, stream, threads, threads, kernel);
}

template <typename Kernel>
void launch_teams(cudaStream_t stream, Index teams, int lanes, const Kernel& kernel) {
  start(each_team<Kernel>, stream, teams * lanes, teams, lanes, kernel);
}

template <typename Kernel>
void launch_scans(cudaStream_t stream, Index teams, int lanes, const Kernel& kernel) {
  start(each_scan<Kernel>, stream, teams * lanes, teams, lanes, kernel);
}

}  // namespace distop::cuda
