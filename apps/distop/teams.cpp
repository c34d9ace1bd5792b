#include "teams.hpp"

#include <latch>
#include <thread>

#include "comm/log.hpp"
#include "options.hpp"

namespace distop {
namespace {

Teams teams_for(const Settings& settings, const World& world, Index cases) {
  const auto fewer = [&](int count, std::string_view why) {
    if (world.is_root() && count < settings.jobs)
      log_warning(fmt::format("warning: --jobs {} is taken as {}: {}.", settings.jobs, count, why));
    return std::min(count, settings.jobs);
  };
  int count = settings.jobs;
  if (settings.bench || !settings.trace.empty()) {
    count = fewer(1, "cases that are timed run alone");
  } else if (!world.allows_second_thread()) {
    count = fewer(1, "this MPI allows no second thread");
  } else if (world.size() > 1) {
    count = fewer(world.size(), "a team has at least one process");
  }
  // No thread starts that would have no case.
  if (world.size() == 1) count = static_cast<int>(std::clamp<Index>(cases, 1, count));
  return {.count = count, .processes = world.size()};
}

// Otherwise an exception would leave the other teams waiting for this one's cases.
void end_all_teams(World& world, Collector& collector) {
  collector.interrupt(current_error(), nullptr);
  world.abort(3);
}

// The calling thread is the first team.
int run_on_threads(const Settings& settings, World& world, const MakeBackend& make_backend,
                   Backend* first_backend, Collector& collector, const RunShare& run_share) {
  const Teams& teams = collector.teams();
  std::latch finished(1);
  const auto run_team = [&](int team, Backend* backend, const std::function<void()>& after) {
    try {
      World own;
      const std::unique_ptr<Backend> made =
          team == 0 ? nullptr : make_backend(own, team, teams.count);
      ReportedBatch batch = start_batch(settings, own, team == 0 ? backend : made.get(), collector);
      run_share(team, own, batch, teams);
      batch.leave();
      after();
    } catch (...) {
      end_all_teams(world, collector);
    }
  };
  std::vector<std::jthread> others;
  for (int team = 1; team < teams.count; ++team)
    others.emplace_back(run_team, team, nullptr, [&] { finished.wait(); });
  int status = 0;
  run_team(0, first_backend, [&] {
    status = collector.finish();
    finished.count_down();
  });
  return status;
}

}  // namespace

int run_in_teams(const Settings& settings, World& world, const MakeBackend& make_backend,
                 Index cases, const RunShare& run_share) {
  const Teams teams = teams_for(settings, world, cases);
  const std::unique_ptr<Backend> backend =
      make_backend(world, 0, teams.are_threads() ? teams.count : 1);
  Collector collector = start_reports(settings, world, backend.get(), teams, cases);
  if (teams.are_threads())
    return run_on_threads(settings, world, make_backend, backend.get(), collector, run_share);

  const int team = teams.of_process(world.process());
  const std::unique_ptr<World> part = teams.count > 1 ? world.split(team) : nullptr;
  World& own = part ? *part : world;
  ReportedBatch batch = start_batch(settings, own, backend.get(), collector);
  try {
    run_share(team, own, batch, teams);
  } catch (...) {
    if (teams.count == 1) throw;
    if (own.is_root()) end_all_teams(world, collector);
  }
  batch.leave();
  // All wait with their watchdogs, since mpirun kills the root as soon as a signal ends another.
  return own.broadcast_value(collector.finish());
}

}  // namespace distop
