#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "core/assert.hpp"

// Marks arithmetic that the CPU and the CUDA backend share.
#ifdef __CUDACC__
#define DISTOP_SHARED __host__ __device__
#else
#define DISTOP_SHARED
#endif

namespace distop {

using Index = std::int64_t;

constexpr int max_tensor_dims = 8;

// One number per dimension: a shape, an index or strides. It never allocates, so plans for a
// million ranks stay quick and a device kernel can take it by value.
class Dims {
 public:
  // A product has one loop more than its operands have dimensions, and a stack adds another.
  static constexpr int capacity = max_tensor_dims + 2;

  constexpr Dims() = default;
  constexpr Dims(std::initializer_list<Index> values) {
    for (const Index value : values) push_back(value);
  }
  static constexpr Dims filled(int size, Index value) {
    DISTOP_ASSERT(size <= capacity, "a list of dimensions has outgrown its capacity");
    Dims dims;
    for (int d = 0; d < size; ++d) dims.values_[d] = value;
    dims.size_ = size > 0 ? size : 0;
    return dims;
  }

  constexpr int size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr Index& operator[](Index d) { return values_[d]; }
  constexpr Index operator[](Index d) const { return values_[d]; }
  constexpr Index back() const { return values_[size_ - 1]; }
  constexpr const Index* begin() const { return values_.data(); }
  constexpr const Index* end() const { return values_.data() + size_; }

  constexpr void push_back(Index value) {
    DISTOP_ASSERT(size_ < capacity, "a list of dimensions has outgrown its capacity");
    values_[size_++] = value;
  }
  constexpr void truncate(int size) {
    for (; size_ > size; --size_) values_[size_ - 1] = 0;
  }
  constexpr void insert(int at, Index value) {
    push_back(0);
    for (int d = size_ - 1; d > at; --d) values_[d] = values_[d - 1];
    values_[at] = value;
  }
  constexpr Dims slice(int first, int last) const {
    Dims part;
    for (int d = first; d < last; ++d) part.push_back(values_[d]);
    return part;
  }
  constexpr Dims from(int first) const { return slice(first, size_); }
  constexpr bool contains(Index value) const {
    for (int d = 0; d < size_; ++d) {
      if (values_[d] == value) return true;
    }
    return false;
  }

  friend constexpr bool operator==(const Dims& a, const Dims& b) {
    if (a.size_ != b.size_) return false;
    for (int d = 0; d < a.size_; ++d) {
      if (a[d] != b[d]) return false;
    }
    return true;
  }

 private:
  std::array<Index, capacity> values_{};
  int size_ = 0;
};

constexpr Index volume(const Dims& shape) {
  Index product = 1;
  for (const Index extent : shape) product *= extent;
  return product;
}

constexpr Index dot(const Dims& a, const Dims& b) {
  Index sum = 0;
  for (int d = 0; d < a.size(); ++d) sum += a[d] * b[d];
  return sum;
}

constexpr Dims joined(Dims front, const Dims& back) {
  for (const Index value : back) front.push_back(value);
  return front;
}

constexpr Dims row_major_strides(const Dims& shape) {
  Dims strides = shape;
  Index stride = 1;
  for (int d = shape.size() - 1; d >= 0; --d) {
    strides[d] = stride;
    stride *= shape[d] > 0 ? shape[d] : 1;
  }
  return strides;
}

constexpr Dims unravel(Index flat, const Dims& shape) {
  Dims index = shape;
  for (int d = shape.size() - 1; d >= 0; --d) {
    // Most of these divisions can be spared, and older CPUs take 90 cycles for one.
    Index rest = 0;
    if (flat >= shape[d]) rest = shape[d] == 1 ? flat : flat / shape[d];
    index[d] = flat - rest * shape[d];
    flat = rest;
  }
  return index;
}

constexpr Index ravel(const Dims& index, const Dims& shape) {
  Index flat = 0;
  for (int d = 0; d < shape.size(); ++d) flat = flat * shape[d] + index[d];
  return flat;
}

// Steps to the next index in row-major order; false once it has wrapped round to zero.
constexpr bool advance(Dims& index, const Dims& shape) {
  for (int d = shape.size() - 1; d >= 0; --d) {
    if (++index[d] < shape[d]) return true;
    index[d] = 0;
  }
  return false;
}

template <typename Visit>
void for_each_index(const Dims& shape, Visit visit) {
  if (volume(shape) == 0) return;
  for (Dims index = Dims::filled(shape.size(), 0);;) {
    visit(static_cast<const Dims&>(index));
    if (!advance(index, shape)) return;
  }
}

// For a positive divisor; C++ division rounds negative numbers the other way.
constexpr Index floor_div(Index a, Index b) { return b == 1 ? a : a / b - (a % b < 0 ? 1 : 0); }
constexpr Index ceil_div(Index a, Index b) { return floor_div(a + b - 1, b); }

std::string to_text(const Dims& dims);

}  // namespace distop
