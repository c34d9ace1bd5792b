#pragma once

#include <array>
#include <functional>
#include <string>

#include "report/case_json.hpp"

namespace distop {

// A run as a whole, so far.
struct Totals {
  std::string command;
  std::string backend;
  std::string device;
  Words environment;  // what changes the arithmetic from outside, as NAME=VALUE
  int processes = 1;
  std::array<Index, 4> counts{};  // by status
  Index inconclusive = 0;         // among those whose checks all passed
  double seconds = 0;
  std::string incomplete;  // why, until the run has ended well

  Index count(Status status) const { return counts[static_cast<int>(status)]; }
  Index cases() const { return counts[0] + counts[1] + counts[2] + counts[3]; }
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
