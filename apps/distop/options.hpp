#pragma once

#include "report/reported_batch.hpp"
#include "settings.hpp"

// What the flags mean to the library.
namespace distop {

ReportSettings report_settings(const Settings& settings);
// Refuses a report that would replace one of `inputs`, the config, a plugin or an array.
void require_outputs_elsewhere(const Settings& settings, Words inputs);
// `backend` is null where no case runs.
Collector start_reports(const Settings& settings, World& world, const Backend* backend, Teams teams,
                        Index planned_cases);
ReportedBatch start_batch(const Settings& settings, World& team, Backend* backend,
                          Collector& collector);

Overrides read_overrides(const Settings& settings);
// Whether --filter, --exclude and --case take the name; and whether --shard does.
// A pattern also matches a hard case by the name of the one that it was made from.
bool is_chosen(const Settings& settings, const std::string& name);
bool is_in_shard(const Settings& settings, const std::string& name);

// Those of --case and --filter that no name has matched so far.
class Unmatched {
 public:
  explicit Unmatched(const Settings& settings)
      : names_(settings.names), filters_(settings.filters) {}

  void cross_off(const std::string& name);
  void warn() const;

 private:
  Words names_;
  Words filters_;
};

}  // namespace distop
