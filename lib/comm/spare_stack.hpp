#pragma once

#include <array>
#include <cstddef>
#include <memory>

namespace distop {

// A thread whose stack has overflowed needs another for the signal's handler. This lends one to the
// calling thread. Every thread that starts in this process gets one too, also a plugin's.
class SpareStack {
 public:
  SpareStack();
  ~SpareStack();
  SpareStack(const SpareStack&) = delete;
  SpareStack& operator=(const SpareStack&) = delete;

 private:
  using Memory = std::array<std::byte, 1 << 16>;
  std::unique_ptr<Memory> memory_;  // null if the thread has one already
};

}  // namespace distop
