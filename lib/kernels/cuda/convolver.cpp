#include "kernels/cuda/convolver.hpp"

#include <fmt/core.h>

namespace distop::cuda {
namespace {

std::string text_of(const ConvCall& call) {
  constexpr std::array passes = {"the forward pass", "the data gradient", "the weight gradient"};
  return fmt::format("{} of a {} convolution of {} by {}", passes[static_cast<int>(call.pass)],
                     name_of(call.y.dtype), to_text(call.x.shape), to_text(call.w.shape));
}

std::string workspace_text(const ConvPlan& plan) {
  return bytes_text(static_cast<double>(plan.workspace_bytes));
}

}  // namespace

Convolver::Convolver(cudaStream_t stream, Pool& memory, CudaOptions options)
    : stream_(stream), memory_(&memory), options_(std::move(options)) {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "starting");
  handle_.reset(handle);
  check(cudnnSetStream(handle, stream), "setting the stream");
}

// Every call starts from the best engine, since memory that was short may be free again.
bool Convolver::run(const ConvCall& call, bool tf32) {
  Engines& engines = engines_for(call, tf32);
  const ConvPlan* too_large = nullptr;
  const ConvPlan* plan = nullptr;
  for (std::size_t n = 0;; ++n) {
    plan = engines.plans.at(n);
    if (plan == nullptr) break;
    if (engines.broken.contains(plan)) continue;
    const Buffer workspace = take_workspace(plan->workspace_bytes);
    if (!workspace) {
      if (too_large == nullptr) too_large = plan;
      continue;
    }
    const cudnnStatus_t status = execute(*plan, handle_.get(), call, workspace.get());
    if (status == CUDNN_STATUS_SUCCESS) break;
    // A failed launch leaves an error behind. If one is still there after that, no engine can run.
    cudaGetLastError();
    check(cudaStreamSynchronize(stream_), "running kernels");
    engines.broken.insert(plan);
    report(Setback::failure, fmt::format("cuDNN's engine {} failed on {}: {}. Trying the next.",
                                         plan->engine, text_of(call), cudnnGetErrorString(status)));
  }

  if (engines.last_choice != plan) report_choice(call, plan, too_large);
  engines.last_choice = plan;
  return plan != nullptr;
}

// `too_large` is the best plan that was passed over for its workspace. Either plan may be null.
void Convolver::report_choice(const ConvCall& call, const ConvPlan* plan,
                              const ConvPlan* too_large) {
  if (too_large != nullptr) {
    report(
        Setback::memory,
        fmt::format("cuDNN's engine {} wants a workspace of {} for {}, and the GPU has too little "
                    "free memory. A slower one takes its place.",
                    too_large->engine, workspace_text(*too_large), text_of(call)));
  }
  if (plan == nullptr) {
    report(
        Setback::no_engine,
        fmt::format("cuDNN has no usable engine for {}. It runs on distop's own kernel, which is "
                    "slow.",
                    text_of(call)));
  } else {
    options_.log(fmt::format("cuDNN's engine {} runs {}, with a workspace of {}", plan->engine,
                             text_of(call), workspace_text(*plan)));
  }
}

Convolver::Engines& Convolver::engines_for(const ConvCall& call, bool tf32) {
  constexpr std::size_t most_known = 1024;
  std::vector<Index> key = call.key(false);
  key.push_back(tf32 ? 1 : 0);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (known_.size() >= most_known) {
    check(cudaStreamSynchronize(stream_), "running kernels");  // a plan must outlive its kernels
    known_.clear();
  }
  const PlanTarget target{.handle = handle_.get(), .tf32 = tf32};
  return known_.emplace(key, Engines{ConvPlans(call, target)}).first->second;
}

// A quarter of the free memory is left to the libraries' kernels, which are loaded when they first
// run, and to other processes on this GPU.
Buffer Convolver::take_workspace(Index bytes) {
  if (Buffer spare = memory_->reuse(bytes)) return spare;
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "asking for the free memory");
  const Index available = static_cast<Index>(free) + memory_->spare_bytes();
  if (bytes > available / 4 * 3) return {};
  return memory_->try_take(bytes);
}

// A sweep may meet the same setback in every case.
void Convolver::report(Setback setback, const std::string& message) {
  if (warned_.insert(setback).second) {
    options_.warn("warning: " + message + " -v shows all such cases.");
  } else {
    options_.log(message);
  }
}

}  // namespace distop::cuda
