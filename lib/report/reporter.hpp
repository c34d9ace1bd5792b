#pragma once

#include <cstdio>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "report/formats.hpp"

namespace distop {

struct ReportSettings {
  std::string json;
  std::string junit;
  std::string html;
  std::string trace;
  Detail detail;
  bool brief = false;
  bool quiet = false;
  std::string color = "auto";
};

// The terminal and the report files of one run. The watchdog's thread may call it too.
class Reporter {
 public:
  // Refuses a report that cannot be written, before any case runs.
  Reporter(ReportSettings settings, Totals totals, Index planned_cases);

  // `unfinished` describes the case, should it time out.
  void begin(std::function<Outcome(const Error&)> unfinished);
  void print(const std::string& text);
  void add(const Outcome& outcome);
  // Saves the reports as they stand, now and then, so that even a killed run leaves them behind.
  void checkpoint();
  // Ends the run, in the middle of the current case.
  void interrupt(const Error& reason);
  // Returns the exit status.
  int finish(const std::string& incomplete = "");

 private:
  struct File {
    std::string path;
    Format format;
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> pieces;
  };

  void save(const File& file) const;
  void show(const Outcome& outcome);
  void show_warnings(const Outcome& outcome);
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
  std::function<Outcome(const Error&)> current_;
  Words recap_;
  std::set<std::string> warned_;
  int exit_status_ = 0;
  bool finished_ = false;
};

}  // namespace distop
