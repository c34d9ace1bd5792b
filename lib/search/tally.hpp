#pragma once

#include "search/trial.hpp"
#include "session/outcome.hpp"

namespace distop {

// What the trials of one subject add up to.
class Tally {
 public:
  explicit Tally(const Declaration& declaration)
      : has_own_layouts_(declaration.has_own_layouts()) {}

  // `name` tells the case from the others.
  void add(const Trial& trial, const std::string& name);

  // The longest that the ranks have taken for a pass.
  double seconds() const { return seconds_; }
  // So far.
  const Search& summary() const { return summary_; }
  // For a subject that has not failed: what the passes leave unproven. It fails if no case was
  // judged. `most_ranks` is what a case could have had.
  Verdict verdict(Index most_ranks) const;

 private:
  bool has_own_layouts_;
  Search summary_;
  std::map<std::string, std::string> examples_;  // by the reason for not judging
  std::map<std::string, std::string> doubts_;    // by tensor; empty once a pass has meant something
  std::map<std::string, bool> effects_;          // by parameter: whether it has acted in any case
  Index most_ranks_ = 0;
  Index unfit_ = 0;  // trials that ran and were not judged, although the function took them
  double seconds_ = 0;
};

}  // namespace distop
