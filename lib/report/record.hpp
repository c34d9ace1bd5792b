#pragma once

#include "report/earlier_run.hpp"
#include "report/formats.hpp"
#include "report/sweep_table.hpp"

namespace distop {

struct ReportSettings {
  std::string json;
  std::string junit;
  std::string html;
  std::string trace;
  std::string baseline;  // an earlier JSON report
  Detail detail;
  bool is_timed = false;
  bool is_shard = false;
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
  std::string name;
  Status status = Status::passed;
  int exit_status = 0;
  bool is_inconclusive = false;
  bool is_xpass = false;
  Index ranks = 0;        // if it was planned
  Index steps = 0;        // the same
  bool has_step = false;  // that --step asks for
  bool has_skip = false;  // the scenario's own mark
  // Whether a baseline can excuse its failure. It cannot if nothing could be read, or at a fault.
  bool is_excusable = false;
  CaseSummary summary;  // if there is a baseline
  Words pieces;         // by report file
  std::string printed;  // ahead of the case's line
  std::string line;     // after its label; empty if it is not shown
  std::string detail;   // the lines below it
  std::string cause;    // what makes failures alike; empty if nothing does
  std::string rerun;    // a line for the end of the run
  Words errors;         // in full
  Words short_errors;   // without the file and the case
  // Each after what makes it a repetition of another.
  std::vector<std::pair<std::string, std::string>> warnings;
  ComparedCase compared;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Record, name, status, exit_status, is_inconclusive, is_xpass,
                                   ranks, steps, has_step, has_skip, is_excusable, summary, pieces,
                                   printed, line, detail, cause, rerun, errors, short_errors,
                                   warnings, compared)

Record record_of(const Outcome& outcome, const ReportSettings& settings,
                 const std::vector<ReportFile>& files, const Totals& before);

}  // namespace distop
