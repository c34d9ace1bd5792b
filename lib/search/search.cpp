#include "search/search.hpp"

#include "runtime/executor.hpp"
#include "search/explain.hpp"
#include "search/messages.hpp"
#include "search/stated_cases.hpp"
#include "search/tally.hpp"

namespace distop {
namespace {

// A user must hear of a silent fault before one that would show by itself.
int gravity_of(Check::Kind kind) {
  switch (kind) {
    case Check::Kind::raised: return 0;
    case Check::Kind::hang: return 1;
    case Check::Kind::shape: return 2;
    case Check::Kind::adjoint:
    case Check::Kind::allclose: return 3;
  }
  DISTOP_UNREACHABLE();
}

// The failure to show, and the number of its case.
struct Gravest {
  std::optional<Trial> trial;
  Index number = 0;
};

// Runs one case and counts it. Each gets the whole time: to cut a wait short could hide a wrong
// value.
using RunCase = std::function<Trial(Index number)>;

Gravest run_cases(const Bench& bench, Index count, const RunCase& run_case, const Tally& tally,
                  Outcome& outcome) {
  constexpr int most_timeouts = 3;
  int timeouts = 0;
  Gravest gravest;
  for (Index number = 0; number < count && (!gravest.trial || bench.options.keep_going); ++number) {
    const double start = now_in_seconds();
    Trial trial;
    try {
      trial = run_case(number);
    } catch (const Error& error) {
      if (!gravest.trial) throw;
      outcome.warnings.push_back("the cases end early: " + error.with_path());
      break;
    }
    outcome.search = tally.summary();
    if (!trial.has_failed()) continue;
    if (!trial.places.empty() && now_in_seconds() - start >= bench.options.timeout) ++timeouts;
    if (!gravest.trial || gravity_of(trial.failure()) > gravity_of(gravest.trial->failure()))
      gravest = {std::move(trial), number};
    if (timeouts == most_timeouts) {
      outcome.warnings.push_back(fmt::format("the cases end early, after {} timeouts.", timeouts));
      break;
    }
  }
  outcome.search->has_kept_going = bench.options.keep_going;
  return gravest;
}

void run_stated_cases(const Bench& bench, Outcome& outcome) {
  const std::vector<StatedCase> cases = stated_cases(bench.declaration, bench.options.seed);
  const auto quoted_name = [&](Index number) { return fmt::format("\"{}\"", cases[number].name); };
  Tally tally(bench.declaration);
  Index most_ranks = 1;
  const auto run_case = [&](Index number) {
    const auto& [name, trial_case, why_left_out] = cases[number];
    if (trial_case) most_ranks = std::max(most_ranks, trial_case->mesh.size());
    Trial trial;
    if (!trial_case) {
      trial.unjudged = why_left_out;
    } else if (trial_case->mesh.size() > bench.options.ranks.value_or(most_processes)) {
      trial.unjudged = "the scenario has too many ranks";
    } else {
      trial = run_trial(bench, *trial_case, quoted_name(number), {bench.options.timeout});
    }
    tally.add(trial, quoted_name(number));
    return trial;
  };
  auto [failed, number] = run_cases(bench, std::ssize(cases), run_case, tally, outcome);
  if (!failed) {
    outcome.verdict = tally.verdict(most_ranks);
    return;
  }
  const auto& [name, trial_case, why_left_out] = cases[number];
  record_failure(*trial_case, quoted_name(number), std::move(*failed), outcome);
  outcome.search->smallest["case"] = name;
}

void run_drawn_cases(const Bench& bench, Outcome& outcome) {
  DrawnCases cases(bench, outcome.warnings);
  Tally tally(bench.declaration);
  DrawHistory history;
  const auto run_case = [&](Index number) {
    const Draw draw = cases.draw_valid(number);
    Trial trial = cases.run(draw, {bench.options.timeout});
    tally.add(trial, cases.name_of(draw));
    history.add(draw, trial);
    return trial;
  };
  auto [failed, number] = run_cases(bench, bench.options.cases, run_case, tally, outcome);
  if (!failed) {
    outcome.verdict = tally.verdict(volume(cases.space().meshes.back()));
    return;
  }
  const auto number_of = [](const FailedDraw& each) { return each.draw.number; };
  const Draw failing = std::ranges::find(history.failed, number, number_of)->draw;
  explain(bench, cases, std::move(history), failing, std::move(*failed), tally.seconds(), outcome);
}

}  // namespace

void search(const Bench& bench, Outcome& outcome) {
  const Declaration& declaration = bench.declaration;
  bench.workers.turn_to(declaration.file);
  if (declaration.op == nullptr) {
    bench.workers.call_reference({{{"do", "load"}, {"case", subject_json(declaration)}}},
                                 bench.workers.seconds_to_load(), "the import");
  }
  if (declaration.cases.is_null()) {
    run_drawn_cases(bench, outcome);
  } else {
    run_stated_cases(bench, outcome);
  }
}

}  // namespace distop
