#pragma once

#include <cstddef>

#include "core/box.hpp"
#include "core/dtype.hpp"

namespace distop {

// A block of a tensor in a backend's memory, which the host may not be able to read.
struct View {
  std::byte* data = nullptr;
  DType dtype = DType::float32;
  Dims shape;
  Dims strides;  // in elements
  Dims origin;   // the first element's index in the whole tensor

  static View dense(void* data, DType dtype, const Dims& shape) {
    return {static_cast<std::byte*>(data), dtype, shape, row_major_strides(shape),
            Dims::filled(shape.size(), 0)};
  }

  Index size() const { return volume(shape); }
  Index bytes() const { return size() * size_of(dtype); }
  Range range(int d) const { return {origin[d], origin[d] + shape[d]}; }
  bool is_dense() const;

  // `offset` counts from this view's first element.
  View part(const Dims& offset, const Dims& part_shape) const;
  // `range` counts in the whole tensor.
  View narrowed(int d, Range range) const;
  View with_dim(int at) const;
  View without_dim(int at, Index index) const;
  // Dimension `at` as several, the first being the outermost.
  View unflattened(int at, const Dims& extents) const;
  View reordered(const Dims& order) const;
  // Broadcast: its dimensions of length 1 repeat their element.
  View stretched(const Dims& to) const;

  template <typename T>
  DISTOP_SHARED T* as() const {
    return reinterpret_cast<T*>(data);
  }
  DISTOP_SHARED double load(Index offset) const {
    return with_type(dtype,
                     [&](auto zero) { return convert<double>(as<decltype(zero)>()[offset]); });
  }
  DISTOP_SHARED void store(Index offset, double value) const {
    with_type(dtype,
              [&](auto zero) { as<decltype(zero)>()[offset] = convert<decltype(zero)>(value); });
  }
};

// Merges dimensions that all of the equally shaped `views` walk through in one stride, so that
// loops get long rows. At least one dimension is left.
void coalesce(View* views, int count);

}  // namespace distop
