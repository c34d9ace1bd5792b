#pragma once

#include "report/reporter.hpp"
#include "session/batch.hpp"

namespace distop {

struct ReportOptions {
  std::string command;
  ReportSettings reports;
  std::string dump;  // the folder, if tensors are dumped
  bool print = false;
  bool strict = false;  // see conclude()
  // The command that reruns a case, before and after the words that choose it.
  Words rerun_start;
  Words rerun_end;
};

// A batch whose outcomes go to the terminal, the reports and the dumps. All processes make the same
// calls.
class ReportedBatch {
 public:
  ReportedBatch(const BatchOptions& batch, ReportOptions options, World& world, Backend* backend,
                Index planned_cases);

  // `source` is the arguments that choose the case again; if there are none, the rerun command
  // pipes the case in. A case that is not `observed` is neither dumped nor printed.
  Outcome attempt(Entry entry, const Words& source, bool observed = true);
  // Reports the outcome, and tells every process its status.
  Status record(Outcome& outcome, const Words& source);
  Status agree_on_status(Outcome& outcome);
  void print(const std::string& text);
  bool has_lost_device() const { return !batch_->lost_device().empty(); }
  // Returns the exit status.
  int finish(const std::string& incomplete = "");

 private:
  void observe(Outcome& outcome, const Snapshot& snapshot);
  std::string repro(const Outcome& outcome, const Words& source) const;

  ReportOptions options_;
  World& world_;
  Words environment_;  // on the root: what changes any process's arithmetic, as NAME=VALUE
  std::unique_ptr<Reporter> reporter_;  // on the root
  std::optional<Batch> batch_;          // its watchdog calls the reporter
};

}  // namespace distop
