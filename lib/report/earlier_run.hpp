#pragma once

#include <map>

#include "session/outcome.hpp"

// What `--last-failed` and `--baseline` need of a JSON report.
namespace distop {

struct EarlierCase {
  Status status = Status::passed;
  std::optional<Traffic> traffic;  // of both passes
};

struct EarlierRun {
  std::string command;
  bool is_complete = true;
  std::map<std::string, EarlierCase, std::less<>> cases;
  Words files;  // of the cases, in their order
};

// The report at `path` without its bulk, as JSON.
std::string load_report(const std::string& path);
EarlierRun read_earlier_run(const std::string& path, const std::string& loaded);

}  // namespace distop
