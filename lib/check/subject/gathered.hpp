#pragma once

#include <set>

#include "check/subject/subject.hpp"
#include "runtime/host_access.hpp"

namespace distop {

// An executor as the root alone sees it, through copies of its blocks. A small case is judged so,
// because one gather costs less than asking for each piece.
class GatheredSubject final : public LiveSubject {
 public:
  // All processes call it. The root calls `use` with a subject that shows `values`, and the others
  // run the passes that it asks for. If `use` throws, all throw its error.
  static void with(Executor& executor, const std::vector<ValueId>& values,
                   const std::function<void(GatheredSubject&)>& use);

  const HostBlocks& blocks() const { return blocks_; }

  bool shows(ValueId value) const override { return blocks_.contains(value); }
  void read(const std::vector<BlockPart>& parts) override { read_parts(blocks_, parts); }
  void write(const std::vector<BlockPart>& parts) override;
  void run(Direction direction) override;

 private:
  GatheredSubject(Executor& executor, HostBlocks blocks)
      : LiveSubject(executor.plan()), executor_(&executor), blocks_(std::move(blocks)) {}

  Executor* executor_;
  HostBlocks blocks_;
  std::set<ValueId> unsent_;  // written since the ranks last got them
};

}  // namespace distop
