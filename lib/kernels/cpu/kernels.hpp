#pragma once

#include "kernels/backend.hpp"

// The CPU backend's kernels. Those that take a Backend draw scratch memory from it, and those
// from resample() on take float32 and float64 only.
namespace distop::cpu {

void copy(const View& from, const View& to, bool adds);
void take(const View& from, const View& to, const std::vector<Stencil>& stencils, double outside);
void map(std::span<const MapCall> calls);
void scan(const ScanCall& call);
void lookup(const LookupCall& call);
void lookup_backward(const LookupCall& call);

void resample(Backend& backend, const View& from, const View& to,
              const std::vector<Stencil>& stencils);
// Rows must be contiguous.
void max_pool(const PoolCall& call);
void max_pool_backward(const PoolCall& call);

void weigh(const WeightsCall& call);
void weigh_backward(const WeightsCall& call);

void gemm(const GemmCall& call);
void set_blas_threads(int threads);
std::string blas_version();

// Views must be dense.
void conv_by_gemm(Backend& backend, const ConvCall& call);

}  // namespace distop::cpu
