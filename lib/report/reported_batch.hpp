#pragma once

#include "report/collector.hpp"
#include "session/batch.hpp"

namespace distop {

struct ReportOptions {
  std::string dump;  // the folder, if tensors are dumped
  bool print = false;
  std::optional<Index> printed_rank;
  bool strict = false;  // see conclude()
  // The command that reruns a case, before and after the words that choose it.
  Words rerun_start;
  Words rerun_end;
};

// The arguments that choose a case which its rerun line has to pipe in.
inline const Words piped_source = {"--scenario", "-"};

// One team's batch, whose outcomes go to the collector and the dumps. All processes of the team
// make the same calls.
class ReportedBatch {
 public:
  ReportedBatch(const BatchOptions& batch, ReportOptions options, World& team, Backend* backend,
                Collector& collector);

  // `source` is the arguments that choose the case again, and may begin with `piped_source`. A case
  // that is not `observed` is neither dumped nor printed.
  Outcome attempt(Entry entry, const Words& source, bool observed = true);
  // Reports the outcome, and tells every process its status. `position` counts the run's cases.
  Status record(Index position, Outcome& outcome, const Words& source);
  Status agree_on_status(Outcome& outcome);
  bool has_lost_device() const { return !batch_.lost_device().empty(); }
  // Whether it should run no further case.
  bool must_stop() const { return is_closed_ || has_lost_device(); }
  // After its last case. It must live until the collector has finished, to catch a signal.
  void leave();

 private:
  void observe(Outcome& outcome, const Snapshot& snapshot);
  void decide_status(Outcome& outcome) const;
  void interrupt(const Error& reason);
  std::string repro(const Outcome& outcome, const Words& source) const;

  ReportOptions options_;
  World& team_;
  Collector& collector_;
  std::string printed_;  // of the current case
  bool is_closed_ = false;
  std::mutex mutex_;
  std::optional<std::pair<Entry, Words>> current_;  // with its source
  Batch batch_;                                     // its watchdog uses the above
};

}  // namespace distop
