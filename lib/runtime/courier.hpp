#pragma once

#include <exception>

#include "runtime/block_part.hpp"
#include "runtime/executor.hpp"

namespace distop {

// Lets each process read and write parts of any rank's blocks when it needs to. Parts travel in
// rounds: a process serves the others whenever it asks for something itself, and while it waits.
class Courier {
 public:
  explicit Courier(Executor& executor) : executor_(&executor) {}

  Executor& executor() const { return *executor_; }

  // All processes call it, and the functions below only within it. If `action` throws on any
  // process, all throw that error.
  void run(const std::function<void()>& action);

  void read(const std::vector<BlockPart>& parts) { carry(parts, false); }
  void write(const std::vector<BlockPart>& parts) { carry(parts, true); }

  // All processes call these two. After meet(), they are free to communicate in other ways.
  void meet();
  // Process p is in team p mod `teams`. Each team's first member includes the others' bytes, along
  // a tree, and all members get its result.
  void pool(int teams, std::span<std::byte> own,
            const std::function<void(const std::byte*)>& include);

 private:
  struct Request {
    BlockPart part;
    int asker;
    int holder;
    bool writes;
  };

  void carry(const std::vector<BlockPart>& parts, bool writes);
  void copy_own(const BlockPart& part, bool writes, double* values) const;
  std::vector<Request> requests_to_serve(const std::vector<Request>& own) const;
  // Returns whether anyone has asked for something.
  bool round(const std::vector<Request>& own);

  Executor* executor_;
  std::exception_ptr failure_;
  bool stopped_ = false;  // all processes know of a failure
};

}  // namespace distop
