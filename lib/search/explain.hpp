#pragma once

#include "search/drawn_cases.hpp"
#include "session/outcome.hpp"

namespace distop {

struct FailedDraw {
  Draw draw;
  std::string symptom;
  Words diagnosis;
};

// What the draws of one subject have shown so far.
struct DrawHistory {
  std::vector<Draw> passed;
  std::vector<FailedDraw> failed;
  Index next_number = 0;  // of the first draw that has not run

  void add(const Draw& draw, const Trial& trial);
};

// Shrinks a failure, confirms it on fresh workers, finds what the draws that fail alike share, and
// records all that. `seconds` is the longest that the ranks have taken for a pass.
void explain(const Bench& bench, DrawnCases& cases, DrawHistory history, const Draw& failing,
             Trial trial, double seconds, Outcome& outcome);

// As the smallest case of the outcome.
void record_failure(const TrialCase& failing, std::string name, Trial trial, Outcome& outcome);

}  // namespace distop
