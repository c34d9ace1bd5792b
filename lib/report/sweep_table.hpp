#pragma once

#include "session/outcome.hpp"

namespace distop {

// A case's row in the table that a sweep or a search ends in.
struct ComparedCase {
  std::string heading;  // the same for all rows of a table; empty if the case is in none
  Words cells;
  std::string remark;
  double seconds = HUGE_VAL;  // measured, or else estimated
  bool is_ranked = false;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ComparedCase, heading, cells, remark, seconds, is_ranked)

ComparedCase compared_case(const Outcome& outcome, const Rates& rates);

class SweepTable {
 public:
  // Both return the table of the cases so far, if it has ended.
  std::string add(const ComparedCase& row);
  std::string finish();

 private:
  void keep_fastest();

  std::vector<ComparedCase> rows_;
  Index cases_ = 0;
};

}  // namespace distop
