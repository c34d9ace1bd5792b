#pragma once

#include <map>

#include "scenario/json.hpp"

namespace distop {

// What came of searching a user's function for a case that fails.
struct Search {
  std::string op;  // the name of its reference, or "function"
  Index tried = 0;
  Index judged = 0;
  std::map<std::string, Index> unjudged;  // by reason
  double share = 0;                       // the largest of any passing error in its tolerance

  // The rest is of a failure.
  Json smallest;
  std::string smallest_text;
  Words data;    // its inputs, if they are few
  Words notes;   // what is known beyond the checks' diagnoses
  Words output;  // what the ranks have printed
  Words sizes_to_rerun;
  Index cases_to_rerun = 0;
};

}  // namespace distop
