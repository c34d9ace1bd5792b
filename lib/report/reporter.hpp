#pragma once

#include <cstdio>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "report/record.hpp"

namespace distop {

// The terminal and the report files of one run. The watchdog's thread may call it too.
class Reporter {
 public:
  // Refuses a report that cannot be written, before any case runs.
  Reporter(ReportSettings settings, Totals totals, Index planned_cases);

  Totals totals();
  void print(const std::string& text);
  void add(const Record& record);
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

  void save(const File& file) const;
  void show(const Record& record);
  void show_progress();
  void write(const std::string& text);
  std::string painted(Status status, std::string_view text) const;

  std::recursive_mutex mutex_;
  ReportSettings settings_;
  Totals totals_;
  Index planned_cases_;
  std::vector<File> files_;
  std::FILE* terminal_ = stdout;
  bool colors_ = false;
  bool shows_progress_ = false;
  bool progress_is_up_ = false;
  double start_;
  double next_progress_;
  double next_checkpoint_ = 0;
  Index saved_cases_ = 0;
  Words recap_;
  std::set<std::string> warned_;
  Index most_ranks_ = 0;
  int exit_status_ = 0;
  bool finished_ = false;
};

}  // namespace distop
