#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "core/box.hpp"
#include "layout/mesh.hpp"

namespace distop {

enum class Split { balanced, chunk };

constexpr std::array<std::string_view, 2> split_names = {"balanced", "chunk"};

// What a block holds of one dimension. It is nearly always one range. A grouped convolution takes
// the same range of several groups (`repeats`), and a periodic halo wraps past the dimension's end.
struct Span {
  Index start = 0;
  Index length = 0;
  Index repeats = 1;
  Index period = 0;

  static Span of(Range range) { return {range.start, range.length()}; }
  Range range() const { return {start, start + length}; }
  Index held() const { return length * repeats; }
  bool is_plain(Index extent) const { return repeats == 1 && start + length <= extent; }
  friend bool operator==(const Span&, const Span&) = default;
};

// A stretch of a dimension, and where it starts within the block that holds it.
struct Stretch {
  Range range;
  Index offset = 0;
};

std::vector<Stretch> stretches(const Span& span, Index extent);

// How one dimension is shared out: one span for each place along the mesh axes that cut it.
struct Cut {
  Dims axes;
  std::vector<Span> spans;

  friend bool operator==(const Cut&, const Cut&) = default;
};

Range part_of(Range whole, Index parts, Index part, Split split);

inline Cut uncut(Index extent) { return {{}, {{0, extent}}}; }
// Cuts each span of `cut` further, along each of `axes` in turn.
Cut cut_further(Cut cut, const Mesh& mesh, const Dims& axes, Split split);
Cut cut_by_sizes(const Dims& axes, const std::vector<Index>& sizes);

// Whether the spans follow each other from 0 to `extent` with no gap and no overlap.
bool is_tiling(const Cut& cut, Index extent);

}  // namespace distop
