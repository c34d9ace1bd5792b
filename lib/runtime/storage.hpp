#pragma once

#include <vector>

#include "comm/world.hpp"
#include "plan/plan.hpp"

namespace distop {

struct LocalBlock {
  Index rank;
  Index position;
  View view;
};

// The blocks of a plan's values on the ranks that this process owns. They start out as NaN, so an
// element that is never written cannot pass.
//
// Where a move leaves a block within the one that it came from, or around it, the two share their
// memory. So a block is allocated with room for its halo, and only the halo is ever copied.
class Storage {
 public:
  Storage(const Plan& plan, Backend& backend, const World& world);

  // By ascending rank.
  const std::vector<LocalBlock>& blocks(ValueId value) const { return blocks_[value]; }
  const LocalBlock* find(ValueId value, Index rank) const;

 private:
  Index processes_;
  std::vector<std::vector<LocalBlock>> blocks_;
  std::vector<Buffer> memory_;
};

}  // namespace distop
