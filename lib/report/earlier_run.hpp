#pragma once

#include <map>

#include "session/outcome.hpp"

// What `--last-failed` and `--baseline` need of a JSON report.
namespace distop {

// Little enough to be kept for each case of a run.
struct CaseSummary {
  Status status = Status::passed;
  // How it fails, sorted: kinds of check, "expect", or an error's code and path.
  Words faults;
  Index messages = -1;  // these two of both passes, if it was planned
  double bytes = 0;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CaseSummary, status, faults, messages, bytes)

// From a case's report.
CaseSummary summary_of(const Node& report);

struct EarlierRun {
  std::string command;
  bool is_complete = true;
  Words scenarios;
  std::string against;
  std::map<std::string, CaseSummary, std::less<>> cases;
};

// The report at `path` without its bulk, as JSON.
std::string load_report(const std::string& path);
EarlierRun read_earlier_run(const std::string& path, const std::string& loaded);

}  // namespace distop
