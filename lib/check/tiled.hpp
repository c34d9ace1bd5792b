#pragma once

#include "check/given.hpp"
#include "check/rules.hpp"

namespace distop {

// Whether the reference can compute each step tile by tile.
bool can_be_tiled(const Plan& plan);

// allclose and the adjoint test of a step that has run, in tiles of up to about `most` elements
// that the processes share. All processes call it, and the root gets the checks. It overwrites the
// plan's values. `wholes` has, on the root, the givens that no Source can make.
void judge_in_tiles(Executor& executor, const JudgeOptions& options, Index most,
                    const Wholes& wholes, Verdict& verdict);

}  // namespace distop
