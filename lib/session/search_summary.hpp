#pragma once

#include <map>

#include "scenario/json.hpp"

namespace distop {

// The hardest thing about how a case's tensors are cut.
enum class CutKind { none, even, uneven, empty, partial };

constexpr std::array<std::string_view, 5> cut_kind_names = {"none", "even", "uneven", "empty",
                                                            "partial"};

constexpr std::string_view name_of(CutKind kind) { return cut_kind_names[static_cast<int>(kind)]; }

// By "passed", "refused", "refused_backward", or the kind of the check that failed.
using CasesByEnd = std::map<std::string, Index>;

// What came of searching a user's function for a case that fails.
struct Search {
  std::string op;  // the name of its reference, or "function"
  Index tried = 0;
  Index judged = 0;
  std::map<std::string, Index> unjudged;  // by reason
  double share = 0;                       // the largest of any passing error in its tolerance
  std::map<CutKind, CasesByEnd> cuts;
  std::string refusal;  // the last exception that meant one
  bool has_kept_going = false;
  Index failed = 0;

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
