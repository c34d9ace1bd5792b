#pragma once

#include "core/box.hpp"

// Boxes within boxes, each of which holds its elements in row-major order.
namespace distop {

// In elements: how much of a large tensor is worked on at a time.
constexpr Index default_tile = 1 << 20;

Box intersection(const Box& a, const Box& b);
// `box`, with another range along one dimension.
Box with_range(Box box, int dim, Range range);

// Calls `visit(in_a, in_b, count)` for the elements that both boxes have, in runs that are
// consecutive in both.
template <typename Visit>
void for_each_shared_run(const Box& a, const Box& b, Visit visit) {
  if (a == b) {
    if (volume(a.shape) > 0) visit(Index{0}, Index{0}, volume(a.shape));
    return;
  }
  const Box shared = intersection(a, b);
  int last = shared.shape.size() - 1;
  while (last > 0 && shared.shape[last] == a.shape[last] && shared.shape[last] == b.shape[last])
    --last;
  const Index count = volume(shared.shape.from(std::max(last, 0)));
  if (count == 0) return;
  const Dims in_a = row_major_strides(a.shape);
  const Dims in_b = row_major_strides(b.shape);
  const Index first_a = dot(shared.start, in_a) - dot(a.start, in_a);
  const Index first_b = dot(shared.start, in_b) - dot(b.start, in_b);
  for_each_index(shared.shape.slice(0, last), [&](const Dims& index) {
    visit(first_a + dot(index, in_a), first_b + dot(index, in_b), count);
  });
}

template <typename From, typename To>
void copy_shared(const Box& from_box, From from, const Box& to_box, To to) {
  for_each_shared_run(from_box, to_box, [&](Index in_from, Index in_to, Index count) {
    std::copy_n(from + in_from, count, to + in_to);
  });
}

// The index of the element at a row-major offset in `box`.
Dims index_in(const Box& box, Index offset);

// A box cut into tiles of one shape, with shorter ones at its far ends.
class Tiles {
 public:
  Tiles(const Box& box, const Dims& tile);
  // Tiles of at most `most` elements, each consecutive in the box.
  static Tiles slabs(const Box& box, Index most);

  Index size() const { return volume(counts_); }
  Box operator[](Index n) const;

 private:
  Box box_;
  Dims tile_;
  Dims counts_;
};

// Calls `visit(slab, within)` for each slab of `box`, in order. `within` is the slab's range of
// row-major offsets in the box.
template <typename Visit>
void for_each_slab(const Box& box, Index most, Visit visit) {
  const Tiles slabs = Tiles::slabs(box, most);
  Range within{0, 0};
  for (Index n = 0; n < slabs.size(); ++n) {
    const Box slab = slabs[n];
    within = {within.stop, within.stop + volume(slab.shape)};
    visit(slab, within);
  }
}

}  // namespace distop
