#pragma once

#include "check/subject/block_map.hpp"
#include "check/subject/subject.hpp"

namespace distop {

// Any patch of a value, from the blocks of a subject that hold it.
class BlockReader {
 public:
  // It holds no more than about `most` elements of others' blocks at a time.
  BlockReader(Subject& subject, ValueId value, bool rankwise, Index most);

  ValueId value() const { return value_; }
  const BlockMap& map() const { return map_; }
  bool has_one_copy() const { return replicas_.size() * summands_.size() == 1; }

  // Visits what each block has of the patch, with its summands combined.
  using Visit = std::function<void(const Block& part, const CombinedBlock& block)>;
  void for_each_replica(const reference::Patch& patch, const Visit& visit) const;
  // From the first replica. What no block holds stays as it is.
  void read(const reference::Patch& patch, double* values) const;
  // With how far combining its summands in the dtype may round.
  reference::Estimate read_with_bounds(const reference::Patch& patch) const;

  // Every block, as it is.
  BlockList read_blocks() const;

  // The blocks of a live subject as a place to keep other data of the same shape, which spoils
  // them.
  void keep(const reference::Patch& patch, const double* values) const;
  void read_kept(const reference::Patch& patch, double* values) const;

  // All judges call it.
  bool is_finite() const;

 private:
  // Where a patch meets a block of the first replica and summand.
  struct Overlap {
    Index position;
    Box places;  // in its local array
  };

  std::vector<Overlap> overlaps(const reference::Patch& patch) const;
  Block part_at(Index position, const Box& places) const {
    return map_.block_of(position).part(places);
  }
  void visit_copies(const std::vector<Overlap>& found, std::span<const Index> replicas,
                    std::span<const Index> summands, const Visit& visit) const;
  void read_first(const reference::Patch& patch, std::span<const Index> summands,
                  double* values) const;

  Subject* subject_;
  ValueId value_;
  BlockMap map_;
  Index most_;
  std::vector<Index> replicas_;  // these two as what they add to a mesh position
  std::vector<Index> summands_;
  std::vector<bool> is_tiled_;  // by dimension
};

}  // namespace distop
