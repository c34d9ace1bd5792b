#pragma once

#include <vector>

#include "comm/world.hpp"
#include "plan/liveness.hpp"

namespace distop {

struct LocalBlock {
  Index rank;
  Index position;
  View view;
};

// The blocks of a plan's values on the ranks that this process owns. They start out as NaN, so an
// element that is never written cannot pass. Blocks that are not live together may have the same
// memory.
class Storage {
 public:
  Storage(const Plan& plan, Backend& backend, const World& world);

  // By ascending rank.
  const std::vector<LocalBlock>& blocks(ValueId value) const { return blocks_[value]; }
  const LocalBlock* find(ValueId value, Index rank) const {
    return block_on(blocks_[value], rank, processes_);
  }
  Index bytes() const { return bytes_; }

  // Before a stage, as lifetimes count them. On its first run, the blocks that come to life in
  // another's memory become NaN too: what that one left there might be right by chance.
  void poison_inherited(Index stage, Backend& backend);

 private:
  // A block that lies in no other.
  struct Tenancy {
    View* view;
    Range lifetime;
  };

  void allocate(std::vector<Tenancy> tenancies, Backend& backend);

  Index processes_;
  std::vector<std::vector<LocalBlock>> blocks_;
  std::vector<std::vector<View>> inherited_;  // by stage
  std::vector<Buffer> memory_;
  Index bytes_ = 0;
};

}  // namespace distop
