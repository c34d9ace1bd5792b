#pragma once

#include <optional>
#include <vector>

#include "kernels/calls.hpp"
#include "kernels/cuda/status.hpp"

// One pass of a convolution on cuDNN's graph API.
namespace distop::cuda {

class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return owned_.get(); }
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Index count,
                  const void* values);
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& other);
  Descriptor& set(cudnnBackendAttributeName_t name, const Dims& values);
  void finalize(const char* doing) const { check(cudnnBackendFinalize(get()), doing); }

 private:
  Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> owned_;
};

// What a plan is for: a GPU by its handle, or the description of one, which needs no GPU
// (and cuDNN 9.8).
struct PlanTarget {
  cudnnHandle_t handle = nullptr;
  const Descriptor* properties = nullptr;
  bool tf32 = false;
};

// A plan's tensors are dense and start at a multiple of this.
constexpr Index conv_alignment = 16;

struct ConvPlan {
  std::vector<Descriptor> parts;  // what the plan was made from, kept for as long as it lives
  Descriptor plan;
  Index workspace_bytes;
};

// The heuristics' best engine that is deterministic and sums plain products in full precision.
// None if cuDNN has no such engine for these shapes.
std::optional<ConvPlan> plan_conv(const ConvCall& call, const PlanTarget& target);

// False if the engine turns the call down after all.
bool execute(const ConvPlan& plan, cudnnHandle_t handle, const ConvCall& call, void* workspace);

}  // namespace distop::cuda
