#include "search/explain.hpp"

#include "fuzz/sizes/conditions.hpp"
#include "fuzz/sizes/shrink_sizes.hpp"
#include "runtime/executor.hpp"
#include "search/ranks.hpp"
#include "search/trial_data.hpp"
#include "search/usual_diagnosis.hpp"

namespace distop {
namespace {

// For further draws, which show what the failing cases share.
constexpr double seconds_for_evidence = 6;
constexpr Index draws_for_evidence = 80;

// Shrinking keeps to it, so that it does not slip from one fault to another.
std::string symptom_of(const Trial& trial) {
  if (!trial.has_failed()) return "";
  const Check::Kind kind = trial.failure();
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

class Explainer {
 public:
  Explainer(const Bench& bench, DrawnCases& cases, DrawHistory history, const Trial& first,
            double usual)
      : bench_(bench), cases_(cases), history_(std::move(history)), symptom_(symptom_of(first)) {
    patience_ = {.seconds = std::min(bench.options.timeout, std::max(3.0, 10 * usual)),
                 .known_places = first.places,
                 .glance = std::max(0.5, 3 * usual)};
  }

  void explain(const Draw& failing, Trial first, Outcome& outcome) {
    Search& search = *outcome.search;
    search.cases_to_rerun = bench_.options.cases;

    Draw smallest = shrink(failing);
    std::optional<Trial> shown = fails_alone(smallest);
    if (!shown && !shrunk_.empty()) shown = fails_alone(smallest = failing);
    if (!shown) {
      search.notes.emplace_back(
          "It does not fail so on fresh workers. It depends on chance, or on what earlier cases "
          "have left behind, such as a cached tensor or a message that no rank received.");
      return record_failure(cases_.case_of(failing), cases_.name_of(failing), std::move(first),
                            outcome);
    }
    if (shrunk_.empty() && !first.places.empty()) shown->verdict = first.verdict;
    draw_further();
    try_largest(smallest);
    add_notes(*shown, search.notes);
    search.sizes_to_rerun = assignments_of(cases_.space(), smallest);
    search.cases_to_rerun = smallest.number + 1;
    record_failure(cases_.case_of(smallest), cases_.name_of(smallest), std::move(*shown), outcome);
  }

 private:
  // None if it cannot be run: the failure that is known matters more.
  std::optional<Trial> run(const Draw& draw, const Patience& patience) const {
    try {
      return cases_.run(draw, patience);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  bool fails_alike(const Trial& trial) const {
    // With so little patience, a rank that waits elsewhere may only be slow.
    return symptom_of(trial) == symptom_ && patience_.knows(trial.places);
  }

  // As a rerun will meet it.
  std::optional<Trial> fails_alone(const Draw& draw) {
    bench_.workers.end_ranks(pool_kind(bench_.declaration, volume(draw.mesh)));
    Patience patience = patience_;
    patience.seconds = bench_.options.timeout;
    patience.glance *= 3;
    std::optional<Trial> trial = run(draw, patience);
    if (trial && !fails_alike(*trial)) trial.reset();
    return trial;
  }

  // For a draw that was derived from a failing one.
  bool fails_too(const Draw& draw) {
    if (!cases_.is_assumed(draw)) return false;
    const std::optional<Trial> trial = run(draw, patience_);
    if (!trial || !fails_alike(*trial)) return false;
    shrunk_.push_back(draw);
    return true;
  }

  Draw shrink(const Draw& failing) {
    const double deadline = now_in_seconds() + bench_.options.seconds_to_shrink;
    const auto fails = [&](const Draw& draw) { return fails_too(draw); };
    const auto may_go_on = [&] { return now_in_seconds() < deadline; };
    return shrink_sizes(cases_.space(), failing, bench_.options.cases, fails, may_go_on);
  }

  void draw_further() {
    const double deadline = now_in_seconds() + seconds_for_evidence;
    const Index first = history_.next_number;
    const Index end = std::min(bench_.options.cases, first - 1 + draws_for_evidence);
    for (Index number = first; number < end && now_in_seconds() < deadline; ++number) {
      const Draw draw = cases_.draw_valid(number);
      const std::optional<Trial> trial = run(draw, patience_);
      if (trial && (!trial->has_failed() || fails_alike(*trial))) history_.add(draw, *trial);
    }
  }

  // Most draws are small, so "only where a block is narrow" needs a look at large ones.
  void try_largest(Draw draw) {
    const Space& space = cases_.space();
    for (std::size_t i = 0; i < draw.dims.size(); ++i) draw.dims[i] = space.dims[i].values.back();
    if (is_valid(space, draw)) fails_too(draw);
  }

  void add_notes(const Trial& shown, Words& notes) const {
    Evidence evidence{.passed = history_.passed, .failed = {}, .shrunk = shrunk_};
    std::vector<CaseDiagnosis> diagnoses;
    for (const auto& [draw, symptom, diagnosis] : history_.failed) {
      if (symptom != symptom_) continue;
      evidence.failed.push_back(draw);
      diagnoses.push_back({cases_.name_of(draw), diagnosis});
    }
    // The smallest case may have too few elements to show a pattern.
    if (diagnosis_of(shown.verdict.checks).empty()) notes = usual_diagnosis(diagnoses);
    std::string shared = shared_conditions(cases_.space(), evidence);
    if (shared.empty()) return;
    const bool has_others = evidence.failed.size() < history_.failed.size();
    notes.push_back(
        fmt::format("It fails{} only where {}.", has_others ? " in this way" : "", shared));
  }

  const Bench& bench_;
  DrawnCases& cases_;
  DrawHistory history_;
  std::string symptom_;
  Patience patience_;
  std::vector<Draw> shrunk_;
};

}  // namespace

void DrawHistory::add(const Draw& draw, const Trial& trial) {
  next_number = draw.number + 1;
  if (trial.has_failed()) {
    failed.push_back({draw, symptom_of(trial), diagnosis_of(trial.verdict.checks)});
  } else if (trial.unjudged.empty()) {
    passed.push_back(draw);
  }
}

void explain(const Bench& bench, DrawnCases& cases, DrawHistory history, const Draw& failing,
             Trial trial, double seconds, Outcome& outcome) {
  Explainer explainer(bench, cases, std::move(history), trial, seconds);
  explainer.explain(failing, std::move(trial), outcome);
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

}  // namespace distop
