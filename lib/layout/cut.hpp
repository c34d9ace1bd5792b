#pragma once

#include <vector>

#include "layout/mesh.hpp"
#include "layout/split.hpp"

namespace distop {

// How one dimension is shared out: one span for each place along the mesh axes that cut it.
struct Cut {
  Dims axes;
  std::vector<Span> spans;
  // By axis, if the dimension has splits of its own and does not follow its layout's.
  std::vector<Split> splits = {};

  // Whether any block holds several ranges of it.
  bool has_pieces() const { return !std::ranges::all_of(spans, &Span::is_range); }
  Index longest() const { return std::ranges::max_element(spans, {}, &Span::held)->held(); }
};

inline Cut uncut(Index extent) { return {{}, {Span(Range{0, extent})}}; }
// Cuts each span of `cut` further, along each of `axes` in turn.
Cut cut_further(Cut cut, const Mesh& mesh, const Dims& axes, Split split);
// A dimension that each of `axes` cuts by its entry of `own`, or with none by `otherwise`.
Cut cut_anew(Index extent, const Mesh& mesh, const Dims& axes, const std::vector<Split>& own,
             Split otherwise);
Cut cut_by_sizes(const Dims& axes, const std::vector<Index>& sizes);

// Whether the spans are ranges that follow each other from 0 to `extent`.
bool is_tiling(const Cut& cut, Index extent);

struct Coverage {
  bool overlaps = false;  // an index lies in several spans
  bool gaps = false;      // or in none

  bool is_exact() const { return !overlaps && !gaps; }
};

Coverage coverage_of(const Cut& cut, Index extent);

}  // namespace distop
