#pragma once

#include "check/check.hpp"
#include "check/subject/in_place.hpp"

namespace distop {

// The adjoint test of each of a plan's movements alone, on small whole numbers, so that the two
// sides are equal. It overwrites the blocks. All processes call it, and the root gets the checks.
std::vector<Check> test_movements(InPlaceSubject& subject);

}  // namespace distop
