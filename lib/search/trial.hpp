#pragma once

#include "search/options.hpp"
#include "search/trial_case.hpp"
#include "session/verdict.hpp"
#include "workers/workers.hpp"

namespace distop {

constexpr const char* function_refused = "the function refused";  // a reason for not judging

// What came of one case of a user's function.
struct Trial {
  std::unique_ptr<Case> source;
  std::optional<Plan> plan;
  Verdict verdict;
  std::string unjudged;           // why, if so
  Words details;                  // of that
  bool is_right_forward = false;  // if the backward pass did not return
  std::string error;              // these two as in RanksFailure
  Words places;
  Words output;        // what the ranks have printed, if it failed
  double seconds = 0;  // that the ranks took for their slowest pass

  bool has_failed() const { return !std::ranges::all_of(verdict.checks, &Check::passed); }
  // If it has failed.
  Check::Kind failure() const {
    return std::ranges::find(verdict.checks, false, &Check::passed)->kind;
  }
};

// All that the trials of one subject share.
struct Bench {
  const Declaration& declaration;
  const SearchOptions& options;
  Workers& workers;
  Backend& backend;
};

// It fails where the declaration is at fault, as when the reference does not fit the signature.
// The error then has the case's `name`.
Trial run_trial(const Bench& bench, const TrialCase& trial_case, const std::string& name,
                const Patience& patience);

}  // namespace distop
