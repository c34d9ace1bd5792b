#pragma once

#include <array>
#include <functional>
#include <numeric>
#include <string>

#include "report/case_json.hpp"

namespace distop {

// A run as a whole, so far.
struct Totals {
  std::string command;
  std::string program_version;
  std::string date;  // of its start, in UTC and without the zone
  std::uint64_t seed = 0;
  Words scenarios;  // these two as they were given
  std::string against;
  std::string backend;
  std::string device;
  Words environment;  // what changes the arithmetic from outside, as NAME=VALUE
  int processes = 1;
  std::array<Index, status_names.size()> counts{};  // by status
  Index xpassed = 0;
  Index inconclusive = 0;  // among those whose checks all passed
  double seconds = 0;
  std::string incomplete;  // why, until the run has ended well
  Json baseline;           // how it differs from an earlier run, if it is held against one

  Index count(Status status) const { return counts[static_cast<int>(status)]; }
  Index cases() const { return std::reduce(counts.begin(), counts.end()); }
};

// A report is a head, one piece for each case and a tail. So it can be written again at any moment
// without keeping the cases in memory.
struct Format {
  std::function<std::string(const Totals&)> head;
  std::function<std::string(const Outcome&, const Totals& before)> piece;
  std::function<std::string(const Totals&)> tail;
  std::string_view separator = {};  // between two pieces
};

Format json_format(const Detail& detail, bool brief);
Format junit_format();
Format html_format(const Detail& detail);
// Chrome's trace format, which Perfetto opens.
Format trace_format();

// Whether a file begins as a JSON report or a trace does.
bool is_own_json(std::string_view start);

}  // namespace distop
