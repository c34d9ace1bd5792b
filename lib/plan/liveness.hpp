#pragma once

#include <vector>

#include "plan/plan.hpp"

// When each buffer of a plan is live, and which of them lie within each other. A *lifetime* is a
// range of stages, counted through the forward pass and on through the backward one.
namespace distop {

// By value: from the stage that first writes it to the last that uses it. What the checks read is
// live throughout.
std::vector<Range> lifetimes_of(const Plan& plan);

struct Occupancy {
  Range lifetime;
  double bytes;
};

// The most that they take at one time.
double peak_of(const std::vector<Occupancy>& buffers);

// The memory of one rank's block of a value.
struct Residence {
  Index rank;
  Index position;
  ValueId host;    // the value whose block on the same rank it lies in, if any
  Range lifetime;  // its own, and that of all which lie in it
};

// By value, and then by ascending rank.
using Residences = std::vector<std::vector<Residence>>;

// For the ranks first, first + step, first + 2 step, ...
//
// Where a move leaves a block within the one that it came from, or around it, the two share their
// memory. So a block is allocated with room for its halo, and only the halo is ever copied.
Residences residences_of(const Plan& plan, Index first, Index step);

// Null if the rank has none. `blocks` are those of every `step`th rank, in ascending order.
template <typename Blocks>
auto* block_on(Blocks& blocks, Index rank, Index step) {
  // Most meshes are the first ranks.
  const Index usual = rank / step;
  if (usual < std::ssize(blocks) && blocks[usual].rank == rank) return &blocks[usual];
  const auto found =
      std::ranges::partition_point(blocks, [rank](const auto& block) { return block.rank < rank; });
  return found != blocks.end() && found->rank == rank ? &*found : nullptr;
}

}  // namespace distop
