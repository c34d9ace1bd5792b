#pragma once

#include <cstdio>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "report/baseline.hpp"
#include "report/progress.hpp"
#include "report/recap.hpp"

namespace distop {

// The terminal and the report files of one run. The watchdog's thread may call it too.
class Reporter {
 public:
  // Refuses a report that cannot be written, before any case runs.
  Reporter(ReportSettings settings, Totals totals, Index planned_cases);

  Totals totals();
  void print(const std::string& text);
  // Returns whether the case fails the run.
  bool add(const Record& record);
  // Saves the reports as they stand, now and then, so that even a killed run leaves them behind.
  void checkpoint();
  // Returns the exit status.
  int finish(const std::string& incomplete = "");

 private:
  struct File {
    std::string path;
    Format format;
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> pieces;
  };

  void open_files();
  void save(const File& file) const;
  void show(const Record& record);
  void show_errors(const Record& record);
  void show_summary();
  void look_for_unmatched_flags();
  void write(const std::string& text);
  std::string painted(Status status, std::string_view text) const;

  std::recursive_mutex mutex_;
  ReportSettings settings_;
  Totals totals_;
  Index planned_cases_;
  std::vector<File> files_;
  std::FILE* terminal_ = stdout;
  bool colors_ = false;
  bool errors_reach_terminal_ = false;  // so that what goes to stderr would be seen twice
  std::optional<Progress> progress_;
  double start_;
  double next_checkpoint_ = 0;
  Index saved_cases_ = 0;
  Recap recap_;
  SweepTable sweep_table_;
  std::optional<Baseline> baseline_;
  std::set<std::string> warned_;
  Index marked_skips_ = 0;
  Index most_ranks_ = 0;
  Index most_steps_ = 0;
  bool has_step_ = false;
  int exit_status_ = 0;
  bool finished_ = false;
};

}  // namespace distop
