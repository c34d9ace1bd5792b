#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "dot_product.hpp"

// A stand-in for a node with two GPUs, which makes the mistakes that a real one forgives visible on
// the host.
//
// Its memory is unreadable except while its work runs, so a host read crashes. Its work runs as
// late as the API allows, so a missing synchronisation reads stale data. The first GPU rounds as an
// H100 does, and the second as an A100.
//
// Environment variables make it misbehave:
//   DOUBLE_MEMORY_BYTES       the size of a GPU's memory
//   DOUBLE_RANK_WITHOUT_GPU   this process finds no driver
//   DOUBLE_ILLEGAL_ADDRESS    this kernel, counted from 1, meets an illegal address...
//   DOUBLE_SKIPPED_PRODUCT    this call of cuBLAS, counted from 1, does nothing...
//   DOUBLE_FAULTY_RANK        ...both in this process
//   DOUBLE_WORKSPACE_BYTES    what cuDNN's engine on tensor cores wants
//   DOUBLE_FAILING_ENGINES    bit i: cuDNN's engine i fails when it is run
//   DOUBLE_CUDA_AWARE_MPI     1: MPI says that it takes device memory. 2: it really does
//   DOUBLE_THREAD_LEVEL       the most that MPI_Init_thread provides
//   DOUBLE_LOG_WAITS          1: print how much work is queued, whenever the host waits for it
//   DOUBLE_LOG_PINNED         1: print how much memory is pinned, whenever more is
namespace device {

std::size_t setting(const char* name, std::size_t fallback);
// 0 in any process but the faulty one.
std::size_t fault_setting(const char* name);

void enqueue(std::function<void()> work);
// The same for a kernel, which may be the one that meets an illegal address.
void enqueue_kernel(std::function<void()> work);
// Whether an illegal address has been reported, after which every call fails.
bool is_lost();

bool owns(const void* pointer);
// Where a network card reads and writes device memory, whatever work is still queued.
void* exposed(const void* pointer);
bool thread_has_context();

const TensorCore& tensor_core();
// Libraries choose a kernel by the card and by the operands' alignment, and each kernel has its own
// order of summation.
bool sums_backwards(bool aligned);

// Ends the process unless the call keeps to what the library's manual demands.
void require(bool condition, const std::string& rule);

}  // namespace device
