#pragma once

#include <string>
#include <unordered_map>

#include "kernels/backend.hpp"

namespace distop::cuda {

// Small tables that the host makes and kernels read, such as a stencil's taps. Every step asks for
// the same ones, so they stay on the GPU, and no step waits for an upload.
class Tables {
 public:
  // See Backend::table().
  const std::byte* on_device(Backend& backend, std::span<const std::byte> bytes);

 private:
  struct Copies {
    Buffer pinned;  // which the upload may still be reading
    Buffer device;
  };

  std::unordered_map<std::string, Copies> known_;
  Index bytes_ = 0;
};

}  // namespace distop::cuda
