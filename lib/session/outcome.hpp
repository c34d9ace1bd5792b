#pragma once

#include <memory>
#include <optional>
#include <string>

#include "plan/cost_model.hpp"
#include "scenario/catalogue.hpp"
#include "scenario/marks.hpp"
#include "session/search_summary.hpp"
#include "session/verdict.hpp"

namespace distop {

enum class Status { passed, failed, error, skipped, xfailed };

constexpr std::array<std::string_view, 5> status_names = {"passed", "failed", "error", "skipped",
                                                          "xfailed"};

constexpr bool is_bad(Status status) { return status == Status::failed || status == Status::error; }

// All that is known about one case. Each part is there if the case got that far.
struct Outcome {
  Entry entry;
  std::unique_ptr<Case> source;
  std::optional<Plan> plan;
  std::optional<Verdict> verdict;
  std::optional<Search> search;  // of a user's function, whose case is then the smallest that fails
  std::optional<Error> error;
  Words warnings;
  std::string skipped;  // why
  Marks marks;
  bool is_xpass = false;  // it has passed in spite of its xfail
  Words unmet;            // what `expect` did not find
  Status status = Status::passed;
  std::string repro;
  std::string dump;
  double seconds = 0;

  // Of its plan. They are worked out at the first call, so a run has one set of rates.
  const Costs& costs(const Rates& rates) const;
  std::string op_name() const;
  // The kinds of check that failed, sorted.
  Words failed_kinds() const;
  // Whether another program has not written all its results, so that those were not judged.
  bool lacks_results() const;
  // In a chain; none if the fault may lie in a step whose values are hidden.
  std::optional<int> first_failed_step() const;
  // Why passes of its tensors mean nothing.
  std::vector<Remark> caveats() const;
  // Those tensors, each once.
  Words inconclusive() const;
  // The likely causes of its failures, each with the tensors that it explains.
  Words diagnosis() const;
  // The error with its file, case and path in front.
  std::string error_text() const;
  // Only a search has errors of several lines. In any other, a line break is part of a user's text.
  Words error_lines() const;
  int exit_status() const;

 private:
  mutable std::optional<Costs> costs_;
};

}  // namespace distop
