#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "core/tiles.hpp"
#include "layout/span.hpp"

namespace distop {

// Which elements of a tensor a local array holds: a rank's whole block, or a box of it. It points
// into the spans that it was made from.
class Block {
 public:
  Block() = default;
  explicit Block(const Box& box) : window_(box) {}
  void push_back(const Span& span);

  const Dims& shape() const { return window_.shape; }
  Index size() const { return volume(window_.shape); }
  bool is_box() const { return is_box_; }
  const Box& box() const {
    DISTOP_ASSERT(is_box_, "a block of several pieces is taken for a box");
    return window_;
  }
  // The smallest box around it.
  Box hull() const;
  Span span(int d) const;
  std::vector<Span> spans() const;

  // The index in the tensor of its first element, and of that at a row-major offset.
  Dims origin() const;
  Dims index_at(Index offset) const;
  // `places` is a box of the local array.
  Block part(const Box& places) const;
  // The places of its elements within `box`. Its indices must ascend, as a tensor's do.
  Box places_within(const Box& box) const;

  // Visits it as runs that are consecutive both in it and in `around`, which contains it, as
  // row-major offsets. Only the elements in `within`, a range of its own offsets, are visited.
  using Visit = std::function<void(Index in_block, Index in_around, Index count)>;
  void for_each_run(const Box& around, Range within, const Visit& visit) const;

  friend bool operator==(const Block& a, const Block& b);

 private:
  // Along a dimension that has a span the window counts places in that, and otherwise indices.
  Box window_;
  std::array<const Span*, Dims::capacity> spans_{};
  bool is_box_ = true;
};

template <typename Visit>
void for_each_shared_run(const Block& block, const Box& around, Visit visit) {
  if (block.is_box()) return for_each_shared_run(block.box(), around, visit);
  block.for_each_run(around, {0, block.size()}, std::ref(visit));
}

// Between a block's values and those of a box around it.
void spread_out(const Block& block, const double* values, const Box& around, double* all);
void pick_out(const Box& around, const double* all, const Block& block, double* values);

// Such as "[0:3+12:14, 0:4]".
std::string to_text(const std::vector<Span>& spans);
inline std::string to_text(const Block& block) { return to_text(block.spans()); }

}  // namespace distop
