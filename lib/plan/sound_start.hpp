#pragma once

#include <optional>

#include "plan/case.hpp"

namespace distop {

// Of a chain that is refused: the forward pass of as many of its first steps as can be planned.
std::optional<Case> sound_start_of(const Case& chain);

}  // namespace distop
