#pragma once

#include "session/outcome.hpp"

namespace distop {

// Sets the status from the error, the checks and `expect`, which is a fragment of the report.
void conclude(Outcome& outcome);

}  // namespace distop
