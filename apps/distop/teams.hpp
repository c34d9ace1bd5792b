#pragma once

#include "commands.hpp"
#include "report/reported_batch.hpp"

namespace distop {

// Runs those cases that are the team's. Its processes are `world`.
using RunShare =
    std::function<void(int team, World& world, ReportedBatch& batch, const Teams& teams)>;

// Forms the teams that --jobs asks for. The root gets the exit status.
int run_in_teams(const Settings& settings, World& world, const MakeBackend& make_backend,
                 Index cases, const RunShare& run_share);

}  // namespace distop
