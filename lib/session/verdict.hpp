#pragma once

#include "check/check.hpp"
#include "session/timing.hpp"

namespace distop {

// What came of running one case. It is complete on the root only.
struct Verdict {
  std::string reference = "float64";
  bool in_place = false;        // whether its blocks were judged where they lay, and not gathered
  Words differing_replicas;     // tensors and gradients between steps whose replicas' bits differ
  std::vector<Check> checks;    // in the order in which things can go wrong
  std::vector<Remark> caveats;  // besides those of the checks
  std::string skipped;          // why, if the case did not run
  std::optional<Timing> timing;
  std::vector<StageTime> trace;
  std::array<Traffic, 2> sent;  // counted as it happened, forward and backward
};

}  // namespace distop
