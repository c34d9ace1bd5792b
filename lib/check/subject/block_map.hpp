#pragma once

#include <string>
#include <vector>

#include "data/generator.hpp"
#include "plan/plan.hpp"
#include "reference/engine/reference_op.hpp"
#include "runtime/host_access.hpp"

namespace distop {

// A value's blocks as parts of one flat array: the whole tensor, or for a rank-wise tensor the
// members' blocks one after another.
class BlockMap {
 public:
  BlockMap(const Plan& plan, ValueId value, bool rankwise);

  const Layout& layout() const { return *layout_; }
  DType dtype() const { return dtype_; }
  bool rankwise() const { return !starts_.empty(); }
  Dims whole_shape() const { return rankwise() ? Dims{starts_.back()} : layout_->shape; }
  Index replicas() const { return rankwise() ? 1 : layout_->replicas(); }

  // The arrays that patches lie in: the whole tensor, or each block of a rank-wise one.
  Index arrays() const { return rankwise() ? layout_->mesh.size() : 1; }
  Box box_of(Index array) const;

  using Visit = std::function<void(Index in_block, Index in_whole, Index count)>;
  void for_each_run(Index position, const Visit& visit, std::optional<Range> within = {}) const;
  // The same for a patch in place of a block.
  void for_each_run(const reference::Patch& patch, const Visit& visit) const;
  // Which array a position's block lies in, and where.
  Index array_of(Index position) const { return rankwise() ? position : 0; }
  Block block_of(Index position) const;

  // Between a patch and the flat array.
  void copy_out(const std::vector<double>& whole, const reference::Patch& patch,
                double* values) const;
  void copy_in(const double* values, const reference::Patch& patch,
               std::vector<double>& whole) const;

  // Turns the totals of a range of a block into that position's summand.
  void split(const FillGenerator& generator, Index position, Range within, double* values) const;
  // The totals of a fill, for a range of a block or for a patch.
  void make(const FillGenerator& generator, Index position, Range within, double* values) const;
  void make(const FillGenerator& generator, const reference::Patch& patch, double* values) const;

 private:
  const Layout* layout_;
  DType dtype_;
  std::vector<Index> starts_;
};

// A block with its summands combined, once for each replica.
struct CombinedBlock {
  Index position;  // of its first summand
  Array values;
  std::vector<double> bound;  // how far combining them in the dtype may round; empty if exact
};

// Reads a block of one of a tensor's arrays, however many pieces it has.
void read_block_of(const reference::Reader& reader, Index array, const Block& block,
                   double* values);

CombinedBlock combined(Index position, BlockList summands, Reduce reduce, DType dtype);
std::vector<CombinedBlock> combine(const Layout& layout, BlockList blocks, DType dtype);

}  // namespace distop
