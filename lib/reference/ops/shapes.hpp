#pragma once

#include "reference/engine/terms.hpp"

// The shape arithmetic that several families' references share.
namespace distop::reference {

inline int from_front(Index axis, int ndim) {
  return static_cast<int>(axis < 0 ? axis + ndim : axis);
}

Dims broadcast_together(const Dims& a, const Dims& b);
// One axis for each dimension of y, against which a and b broadcast.
std::vector<Axis> axes_over(const Dims& y, const Dims& a, const Dims& b = {});

// A box of `shape` that starts at `from` in the first input and at `to` in y.
Term copied(const Dims& shape, const Dims& to, const Dims& from);

// Part `index` of `count`, where the first parts are one longer than the last.
Range balanced_part(Range whole, Index index, Index count);

}  // namespace distop::reference
