#include "search/search.hpp"

#include "fuzz/sizes/conditions.hpp"
#include "fuzz/sizes/draw_sizes.hpp"
#include "fuzz/sizes/shrink_sizes.hpp"
#include "runtime/executor.hpp"
#include "search/messages.hpp"
#include "search/space_of.hpp"
#include "search/stated_cases.hpp"
#include "search/tally.hpp"
#include "search/trial_data.hpp"
#include "search/usual_diagnosis.hpp"

namespace distop {
namespace {

constexpr double seconds_to_shrink = 30;
// For further draws, which show what the failing cases share.
constexpr double seconds_for_evidence = 6;
constexpr Index draws_for_evidence = 80;

// Shrinking keeps to it, so that it does not slip from one fault to another.
std::string symptom_of(const Trial& trial) {
  if (!trial.has_failed()) return "";
  const Check::Kind kind = std::ranges::find(trial.verdict.checks, false, &Check::passed)->kind;
  if (kind == Check::Kind::adjoint || kind == Check::Kind::allclose) return "wrong values";
  return fmt::format("{} {}", name_of(kind), trial.error);
}

Json smallest_json(const TrialCase& failing, const Plan& plan) {
  Json json{
      {"sizes", failing.sizes}, {"params", failing.params}, {"dtype", name_of(plan.source->dtype)}};
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.rankwise()) continue;
    json["layouts"][tensor.name] = signature_text(*tensor.layout, tensor.request->dim_names);
  }
  if (failing.hard_fill) json["fill"] = name_of(*failing.hard_fill);
  if (failing.transposed) json["contiguous"] = false;
  return json;
}

void record_failure(const TrialCase& failing, std::string name, Trial trial, Outcome& outcome) {
  Search& search = *outcome.search;
  search.smallest = smallest_json(failing, *trial.plan);
  search.smallest_text = std::move(name);
  if (trial.source->dtype != DType::float32)
    search.smallest_text += fmt::format(", {}", name_of(trial.source->dtype));
  if (failing.hard_fill)
    search.smallest_text += fmt::format(", fill {}", name_of(*failing.hard_fill));
  if (failing.transposed) search.smallest_text += ", not contiguous";
  search.data = data_lines(*trial.plan);
  search.output = std::move(trial.output);
  outcome.source = std::move(trial.source);
  outcome.plan = std::move(trial.plan);
  outcome.verdict = std::move(trial.verdict);
}

// An error says at which case it was met.
Trial run_named(const Bench& bench, const TrialCase& trial_case, const std::string& name,
                const Patience& patience) {
  try {
    return run_trial(bench, trial_case, patience);
  } catch (const Error& error) {
    if (name.empty()) throw;
    fail(error.code(), error.path(), "with {}, {}", name, error.what());
  }
}

void run_stated_cases(const Bench& bench, Outcome& outcome) {
  Tally tally;
  Index most_ranks = 1;
  for (const auto& [name, trial_case, why_left_out] :
       stated_cases(bench.declaration, bench.options.seed)) {
    const std::string quoted = fmt::format("\"{}\"", name);
    if (!trial_case) {
      tally.add_unjudged(why_left_out, quoted, {});
      continue;
    }
    most_ranks = std::max(most_ranks, trial_case->mesh.size());
    if (trial_case->mesh.size() > bench.options.ranks.value_or(most_processes)) {
      tally.add_unjudged("the scenario has too many ranks", quoted, {});
      continue;
    }
    Trial trial = run_named(bench, *trial_case, quoted, {bench.options.timeout});
    tally.add(trial, quoted);
    outcome.search = tally.summary();
    if (!trial.has_failed()) continue;
    record_failure(*trial_case, quoted, std::move(trial), outcome);
    outcome.search->smallest["case"] = name;
    return;
  }
  outcome.search = tally.summary();
  outcome.verdict = tally.verdict(most_ranks);
}

class DrawnSearch {
 public:
  DrawnSearch(const Bench& bench, Outcome& outcome)
      : bench_(bench),
        outcome_(outcome),
        space_(space_of(bench.declaration, bench.options, outcome.warnings)),
        patience_{bench.options.timeout} {}

  void run() {
    for (Index number = 0; number < bench_.options.cases; ++number) {
      const Draw draw = draw_valid(number);
      Trial trial = run_draw(draw);
      tally_.add(trial, name_of_draw(draw));
      outcome_.search = tally_.summary();
      if (trial.has_failed()) return explain(draw, std::move(trial));
      if (trial.unjudged.empty()) evidence_.passed.push_back(draw);
    }
    outcome_.verdict = tally_.verdict(volume(space_.meshes.back()));
  }

 private:
  std::string name_of_draw(const Draw& draw) const {
    return join(assignments_of(space_, draw), " ");
  }
  TrialCase case_of(const Draw& draw) const {
    return drawn_case(bench_.declaration, space_, draw, bench_.options.seed);
  }
  Trial run_draw(const Draw& draw) {
    return run_named(bench_, case_of(draw), name_of_draw(draw), patience_);
  }

  std::optional<Draw> first_assumed(const std::vector<Draw>& draws) const {
    if (draws.empty()) return std::nullopt;
    if (!bench_.declaration.has_assume) return draws[0];
    Json request{{"do", "assume"}, {"case", subject_json(bench_.declaration)}};
    for (const Draw& draw : draws) {
      Json sizes = sizes_of(space_, draw);
      for (const SizeChoice& axis : space_.axes) sizes.emplace(axis.name, 1);
      request["draws"].push_back(
          {{"sizes", sizes}, {"params", sent_params_of(bench_.declaration, space_, draw)}});
    }
    const Json reply =
        bench_.workers.call_reference({request}, bench_.workers.seconds_to_load(), "assume").head;
    if (!reply.contains("first")) return std::nullopt;
    return draws[reply["first"].get<std::size_t>()];
  }

  // Where valid draws are that rare, the sizes of the last one get new data.
  Draw draw_valid(Index number) {
    const Index most_attempts = last_draw_ ? 2048 : 32768;
    for (Index attempt = 0, end = 1; attempt < most_attempts; end *= 2) {
      std::vector<Draw> draws;
      for (; attempt < end; ++attempt) {
        Draw draw = draw_sizes(space_, bench_.options.seed, number, attempt);
        if (is_valid(space_, draw)) draws.push_back(std::move(draw));
      }
      if (const std::optional<Draw> draw = first_assumed(draws)) return *(last_draw_ = draw);
    }
    if (!last_draw_) {
      Words demands;
      if (space_.even) demands.emplace_back("every cut divides");
      if (bench_.declaration.has_assume) demands.emplace_back("`assume` is true");
      fail(Code::bad_value, "",
           "no case was judged: in {} draws there were no sizes for which {}. `sizes` gives other "
           "values to draw from.",
           most_attempts, join(demands, " and "));
    }
    last_draw_->number = number;
    return *last_draw_;
  }

  // None if it passes, cannot be judged, or fails in another way. `passed` tells the first.
  std::optional<Trial> fails_again(const Draw& draw, bool* passed = nullptr) {
    Trial trial;
    try {
      trial = run_draw(draw);
    } catch (const Error&) {
      return std::nullopt;  // the failure that is known matters more
    }
    if (passed != nullptr) *passed = !trial.has_failed() && trial.unjudged.empty();
    const auto is_known = [&](const std::string& place) {
      return std::ranges::count(patience_.known_places, place) > 0;
    };
    // With so little patience, a rank that waits elsewhere may only be slow.
    if (symptom_of(trial) != symptom_ || !std::ranges::all_of(trial.places, is_known))
      return std::nullopt;
    return trial;
  }

  // As a rerun will meet it.
  std::optional<Trial> fails_alone(const Draw& draw) {
    bench_.workers.end_ranks();
    const Patience quick = patience_;
    patience_.seconds = bench_.options.timeout;
    patience_.glance *= 3;
    std::optional<Trial> trial = fails_again(draw);
    patience_ = quick;
    return trial;
  }

  // For a draw that was derived from a failing one.
  bool fails_too(const Draw& draw) {
    if (!first_assumed({draw}) || !fails_again(draw)) return false;
    evidence_.shrunk.push_back(draw);
    return true;
  }

  Draw shrink(const Draw& failing) {
    const double deadline = now_in_seconds() + seconds_to_shrink;
    const auto fails = [&](const Draw& draw) { return fails_too(draw); };
    const auto may_go_on = [&] { return now_in_seconds() < deadline; };
    return shrink_sizes(space_, failing, bench_.options.cases, fails, may_go_on);
  }

  void add_failure(const Draw& draw, const Trial& trial) {
    evidence_.failed.push_back(draw);
    diagnoses_.push_back({name_of_draw(draw), diagnosis_of(trial.verdict.checks)});
  }

  void gather_evidence(const Draw& failing) {
    const double deadline = now_in_seconds() + seconds_for_evidence;
    const Index end = std::min(bench_.options.cases, failing.number + draws_for_evidence);
    for (Index number = failing.number + 1; number < end && now_in_seconds() < deadline; ++number) {
      const Draw draw = draw_valid(number);
      bool passed = false;
      if (const std::optional<Trial> trial = fails_again(draw, &passed)) add_failure(draw, *trial);
      if (passed) evidence_.passed.push_back(draw);
    }
  }

  // Most draws are small, so "only where a block is narrow" needs a look at large ones.
  void try_largest(Draw draw) {
    for (std::size_t i = 0; i < draw.dims.size(); ++i) draw.dims[i] = space_.dims[i].values.back();
    if (is_valid(space_, draw)) fails_too(draw);
  }

  void explain(const Draw& failing, Trial first) {
    symptom_ = symptom_of(first);
    const double usual = std::max(tally_.seconds(), first.seconds);
    patience_ = {.seconds = std::min(bench_.options.timeout, std::max(3.0, 10 * usual)),
                 .known_places = first.places,
                 .glance = std::max(0.5, 3 * usual)};
    Search& search = *outcome_.search;
    search.cases_to_rerun = bench_.options.cases;

    Draw smallest = shrink(failing);
    std::optional<Trial> shown = fails_alone(smallest);
    if (!shown && !evidence_.shrunk.empty()) shown = fails_alone(smallest = failing);
    if (!shown) {
      search.notes.emplace_back(
          "It does not fail so on fresh workers. It depends on chance, or on what earlier cases "
          "have left behind, such as a cached tensor or a message that no rank received.");
      return record_failure(case_of(failing), name_of_draw(failing), std::move(first), outcome_);
    }
    if (evidence_.shrunk.empty() && !first.places.empty()) shown->verdict = first.verdict;
    add_failure(failing, first);
    gather_evidence(failing);
    try_largest(smallest);
    // The smallest case may have too few elements to show a pattern.
    if (diagnosis_of(shown->verdict.checks).empty()) search.notes = usual_diagnosis(diagnoses_);
    if (std::string shared = shared_conditions(space_, evidence_); !shared.empty())
      search.notes.push_back(std::move(shared));
    search.sizes_to_rerun = assignments_of(space_, smallest);
    search.cases_to_rerun = smallest.number + 1;
    record_failure(case_of(smallest), name_of_draw(smallest), std::move(*shown), outcome_);
  }

  const Bench& bench_;
  Outcome& outcome_;
  Space space_;
  Patience patience_;
  Tally tally_;
  Evidence evidence_;
  std::optional<Draw> last_draw_;
  std::string symptom_;
  std::vector<CaseDiagnosis> diagnoses_;
};

}  // namespace

void search(const Bench& bench, Outcome& outcome) {
  const Declaration& declaration = bench.declaration;
  bench.workers.turn_to(declaration.file);
  if (declaration.op == nullptr) {
    bench.workers.call_reference({{{"do", "load"}, {"case", subject_json(declaration)}}},
                                 bench.workers.seconds_to_load(), "the import");
  }
  if (declaration.cases.is_null()) {
    DrawnSearch(bench, outcome).run();
  } else {
    run_stated_cases(bench, outcome);
  }
}

}  // namespace distop
