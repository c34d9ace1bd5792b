#pragma once

#include <set>

#include "search/trial.hpp"
#include "session/outcome.hpp"

namespace distop {

// What the trials of one subject add up to.
class Tally {
 public:
  // `name` tells the case from the others.
  void add(const Trial& trial, const std::string& name);
  void add_unjudged(const std::string& why, const std::string& name, const Words& details);

  Index tried() const { return summary_.tried; }
  // The longest that the ranks have taken for a pass.
  double seconds() const { return seconds_; }
  // So far.
  const Search& summary() const { return summary_; }
  // For a subject that has not failed: what the passes leave unproven. It fails if no case was
  // judged. `most_ranks` is what a case could have had.
  Verdict verdict(Index most_ranks) const;

 private:
  Search summary_;
  std::map<std::string, std::string> examples_;  // by the reason for not judging
  std::map<std::string, std::string> doubts_;    // by tensor; empty once a pass has meant something
  std::map<std::string, bool> effects_;          // by parameter: whether it has acted in any case
  Index most_ranks_ = 0;
  Index unfit_ = 0;  // trials that were not judged, although the function did not refuse them
  double seconds_ = 0;
};

}  // namespace distop
