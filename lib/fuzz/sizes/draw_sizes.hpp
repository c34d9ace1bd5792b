#pragma once

#include "fuzz/sizes/space.hpp"

namespace distop {

// Every mesh that the axes allow with at most `most_ranks`, the fewest ranks first. If the last of
// two axes `is_optional`, a length of 1 leaves it out.
std::vector<Dims> meshes_within(const std::vector<SizeChoice>& axes, Index most_ranks,
                                bool is_optional);

// A candidate for a case, which may not be valid. Cases grow with their number, and the first ones
// walk through the edges. Later attempts at a number keep less and less to that.
Draw draw_sizes(const Space& space, std::uint64_t seed, Index number, Index attempt);

}  // namespace distop
