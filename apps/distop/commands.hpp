#pragma once

#include "comm/world.hpp"
#include "kernels/backend.hpp"
#include "settings.hpp"

// All processes call these. The root gets the exit status.
namespace distop {

// For one of so many threads, which share the process's cores. It gives null where no case runs.
using MakeBackend = std::function<std::unique_ptr<Backend>(World& world, int thread, int threads)>;

// run, plan and check.
int run_scenarios(Settings settings, World& world, const MakeBackend& make_backend);
int run_fuzz(const Settings& settings, World& world, Backend* backend);
// It runs on one process, and starts its own ranks.
int run_tests(const Settings& settings, World& world);

}  // namespace distop
