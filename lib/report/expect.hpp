#pragma once

#include "session/outcome.hpp"

namespace distop {

// Sets the status from the error, the checks and `expect`, which is a fragment of the report.
// With `strict`, a pass that is inconclusive fails, unless `expect` foresees that.
void conclude(Outcome& outcome, bool strict);

}  // namespace distop
