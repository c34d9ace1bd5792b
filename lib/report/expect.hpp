#pragma once

#include "session/outcome.hpp"

namespace distop {

// Sets the status from the error, the checks, `xfail` and `expect`, which is a fragment of the
// report. With `strict`, a pass fails if it has `xfail`, or is inconclusive and `expect` does not
// foresee that.
void conclude(Outcome& outcome, bool strict);

}  // namespace distop
