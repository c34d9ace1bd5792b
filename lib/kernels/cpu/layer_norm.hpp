#pragma once

#include <span>

#include "kernels/calls.hpp"

namespace distop::cpu {

// Computes the calls at once if they are either pass of a layer norm with weights, on whole rows.
// False if they are not, or if a result is not finite; map() then runs them as it does any others.
bool run_as_layer_norm(std::span<const MapCall> calls);

}  // namespace distop::cpu
