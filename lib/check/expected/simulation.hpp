#pragma once

#include "check/expected/case_reference.hpp"

namespace distop {

// They come in pairs of opposite roundings, so that one of each pair crosses any threshold nearby.
constexpr int simulated_runs = 16;

// The results that the subject shows, as the reference gives them when each value between steps has
// been moved as rounding might move it. With no `run`, nothing is moved.
WholeTensors simulated_results(Subject& subject, Backend& backend, const JudgeOptions& options,
                               std::optional<int> run);

}  // namespace distop
