#pragma once

#include <string>
#include <vector>

#include "check/fill.hpp"
#include "ops/plan.hpp"
#include "reference/model.hpp"
#include "runtime/host_access.hpp"

namespace distop {

// A value's blocks as parts of one flat array: the whole tensor, or for a rank-wise tensor the
// members' blocks one after another.
class Placed {
 public:
  Placed(const Plan& plan, ValueId value, bool rankwise);

  const Layout& layout() const { return *layout_; }
  bool rankwise() const { return !starts_.empty(); }
  Dims whole_shape() const { return rankwise() ? Dims{starts_.back()} : layout_->shape; }
  Index replicas() const { return rankwise() ? 1 : layout_->mesh.extent(layout_->replica_axes()); }

  // The arrays that patches lie in: the whole tensor, or each block of a rank-wise one.
  Index arrays() const { return rankwise() ? layout_->mesh.size() : 1; }
  Box box_of(Index array) const;

  using Visit = std::function<void(Index in_block, Index in_whole, Index count)>;
  void for_each_run(Index position, const Visit& visit, std::optional<Range> within = {}) const;
  // The same for a patch in place of a block.
  void for_each_run(const reference::Patch& patch, const Visit& visit) const;
  reference::Patch patch_of(Index position) const;
  // Global, or local for a rank-wise tensor.
  Dims index_of(Index position, Index in_block, Index in_whole) const;

  // With a `splitter`, the block is that position's summand.
  Array block_of(const Array& whole, Index position, const Source* splitter = nullptr) const;
  void copy_into(Array& whole, Index position, const std::vector<double>& block) const;
  void make(const Source& source, Index position, Range within, double* values) const;
  // Totals, where the other gives a summand.
  void make(const Source& source, const reference::Patch& patch, double* values) const;

 private:
  const Layout* layout_;
  std::vector<Index> starts_;
};

// A block with its summands combined, once for each replica.
struct Combined {
  Index position;  // of its first summand
  Array values;
  std::vector<double> doubt;  // how far combining them in the dtype may round; empty if exact
};

Combined combined(Index position, BlockList summands, Reduce reduce, DType dtype);
std::vector<Combined> combine(const Layout& layout, BlockList blocks, DType dtype);

reference::Members members_of(const Tensor& tensor);

}  // namespace distop
