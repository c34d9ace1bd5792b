#pragma once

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

struct ReportFile {
  std::string path;
  Format format;
};

// Those that are asked for.
std::vector<ReportFile> report_files(const ReportSettings& settings);

// All that the terminal and the reports say of one case. Unlike an Outcome it can travel.
struct Record {
  Status status = Status::passed;
  int exit_status = 0;
  bool is_inconclusive = false;
  Index ranks = 0;      // if it was planned
  Words pieces;         // by report file
  std::string printed;  // ahead of the case's line
  std::string text;     // after its label; empty if it is not shown
  std::string recap;    // the same, at the end of the run
  Words errors;
  // Each after what makes it a repetition of another.
  std::vector<std::pair<std::string, std::string>> warnings;

  bool is_bad() const { return status == Status::failed || status == Status::error; }
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Record, status, exit_status, is_inconclusive, ranks, pieces,
                                   printed, text, recap, errors, warnings)

Record record_of(const Outcome& outcome, const ReportSettings& settings,
                 const std::vector<ReportFile>& files, const Totals& before);

}  // namespace distop
