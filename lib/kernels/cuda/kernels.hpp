#pragma once

#include <cuda_runtime_api.h>

#include "kernels/elements.hpp"
#include "kernels/pool.hpp"

// The CUDA backend's own kernels. Each function queues its work and returns.
namespace distop::cuda {

struct Queue {
  cudaStream_t stream;
  Pool& memory;  // for what lies between two launches
};

void map(const Queue& queue, MapCall call);
void scan(const Queue& queue, const ScanCall& call);
void weigh(const Queue& queue, const WeightsCall& call);
void weigh_backward(const Queue& queue, const WeightsCall& call);

// `from` and `to` have one dtype.
void take(const Queue& queue, const View& from, const View& to, const TapsByDim& taps,
          double outside);
constexpr int most_resampled_dims = 3;
// No element sums more than `most_taps`.
void resample(const Queue& queue, const View& from, const View& to, const TapsByDim& taps,
              Index most_taps);
void max_pool(const Queue& queue, const PoolCall& call);
void max_pool_backward(const Queue& queue, const PoolCall& call);

void lookup(const Queue& queue, const LookupCall& call);
// Adds to the table, which is float32 or float64.
void lookup_backward(const Queue& queue, const LookupCall& call);

// These take any dtype and shape, and are not tuned.
void copy_integers(const Queue& queue, const View& from, const View& to);
void count_up(const Queue& queue, const View& to, Index first, const Dims& steps);
void conv(const Queue& queue, ConvCall call);

}  // namespace distop::cuda
