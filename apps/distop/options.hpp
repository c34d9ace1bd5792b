#pragma once

#include "report/reported_batch.hpp"
#include "settings.hpp"

// What the flags mean to the library.
namespace distop {

ReportSettings report_settings(const Settings& settings);
// Refuses a report that would replace one of `inputs`, any scenario, the config, the baseline, a
// plugin or an array.
void require_outputs_elsewhere(const Settings& settings, Words inputs);
// What is known of a run before it has a backend.
Totals totals_at_start(const Settings& settings);
// `backend` is null where no case runs.
Collector start_reports(const Settings& settings, World& world, const Backend* backend, Teams teams,
                        Index planned_cases);
ReportedBatch start_batch(const Settings& settings, World& team, Backend* backend,
                          Collector& collector);

Overrides read_overrides(const Settings& settings);

}  // namespace distop
