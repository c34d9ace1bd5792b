#pragma once

#include "comm/world.hpp"
#include "kernels/backend.hpp"
#include "settings.hpp"

// All processes call these. The root gets the exit status. `backend` is null where no case runs.
namespace distop {

// run, plan and check.
int run_scenarios(const Settings& settings, World& world, Backend* backend);
int run_fuzz(const Settings& settings, World& world, Backend* backend);
// It runs on one process, and starts its own ranks.
int run_tests(const Settings& settings, World& world);

}  // namespace distop
