#pragma once

#include <algorithm>

#include "core/dims.hpp"

namespace distop {

// Half-open: [start, stop).
struct Range {
  Index start = 0;
  Index stop = 0;

  constexpr Index length() const { return stop - start; }
  constexpr bool empty() const { return stop <= start; }
  friend bool operator==(const Range&, const Range&) = default;
};

// The part of `range` inside `bounds`; if there is none, an empty range within `bounds`.
constexpr Range clip(Range range, Range bounds) {
  const Index start = std::clamp(range.start, bounds.start, bounds.stop);
  return {start, std::clamp(range.stop, start, bounds.stop)};
}

// The smallest range around both.
constexpr Range hull_of(Range a, Range b) {
  return {std::min(a.start, b.start), std::max(a.stop, b.stop)};
}

struct Box {
  Dims start;
  Dims shape;

  constexpr Range range(int d) const { return {start[d], start[d] + shape[d]}; }
  constexpr void set_range(Index d, Range range) {
    start[d] = range.start;
    shape[d] = range.length();
  }
  constexpr void push_back(Range range) {
    start.push_back(range.start);
    shape.push_back(range.length());
  }
  constexpr bool contains(const Box& inner) const {
    for (int d = 0; d < shape.size(); ++d) {
      if (inner.start[d] < start[d] || inner.range(d).stop > range(d).stop) return false;
    }
    return true;
  }
  friend bool operator==(const Box&, const Box&) = default;
};

constexpr Box whole_box(const Dims& shape) { return {Dims::filled(shape.size(), 0), shape}; }

// Such as "[0:4, 2:3]".
std::string to_text(const Box& box);

}  // namespace distop
