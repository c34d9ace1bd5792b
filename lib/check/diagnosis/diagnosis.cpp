#include "check/diagnosis/diagnosis.hpp"

#include "check/diagnosis/mistakes.hpp"
#include "check/diagnosis/symptoms.hpp"
#include "comm/launcher.hpp"

namespace distop {
namespace {

class Diagnosis {
 public:
  Diagnosis(CaseReference& reference, Backend& backend, const JudgeOptions& options,
            const std::vector<Failure>& failures)
      : reference_(reference), backend_(backend), options_(options) {
    for (const Failure& failure : failures) {
      open_.push_back({WrongResult(reference, failure.result, failure.hidden), failure.check});
      is_forward_wrong_ |= !failure.result.is_gradient();
    }
  }

  // Hypotheses that predict every value come first, and mere patterns last.
  void run() {
    settle([](const WrongResult& wrong) { return wrong.has_shapes() ? "" : misshapen(wrong); });
    std::erase_if(open_, [](const Open& open) { return !open.wrong.has_shapes(); });
    settle(nan_of_plugin);
    for (const auto symptom : {scaled_by_ranks, unsummed, in_other_ranks_order, in_other_layout})
      settle(symptom);
    try_mistakes();
    for (const Mistake& mistake : masked_blocks(reference_)) try_masked_block(mistake);
    if (!is_forward_wrong_) try_ties();
    for (const auto symptom : {in_other_order, nan_of_empty_block, scaled, scaled_row_by_row,
                               replicas_differ, at_borders, added_in_16_bits})
      settle(symptom);
  }

 private:
  struct Open {
    WrongResult wrong;
    Check* check;
  };

  // `explain` gives a sentence, or nothing.
  void settle(const std::function<std::string(const WrongResult&)>& explain) {
    for (Open& open : open_) open.check->diagnosis = explain(open.wrong);
    std::erase_if(open_, [](const Open& open) { return !open.check->diagnosis.empty(); });
  }

  // What the results that are still unexplained would be.
  Estimates open_results_of(const Mistake& mistake) const {
    std::set<ValueId> wanted;
    for (const Open& open : open_) wanted.insert(open.wrong.result().value);
    return results_of_mistake(reference_.subject(), backend_, options_, mistake, wanted);
  }

  // A failure must not turn into a timeout for the sake of its cause.
  bool may_rerun() const {
    constexpr double most_seconds = 20;
    return !open_.empty() && now_in_seconds() - start_ < most_seconds;
  }

  // Some lie close together, so the best fit counts.
  void try_mistakes() {
    std::map<ValueId, long double> misfits;
    std::map<ValueId, std::string> causes;
    for (const Mistake& mistake : common_mistakes(reference_, options_)) {
      if (!may_rerun()) break;
      const Estimates results = open_results_of(mistake);
      for (const Open& open : open_) {
        const ValueId value = open.wrong.result().value;
        const std::optional<long double> misfit = open.wrong.misfit_of(results.at(value));
        if (!misfit || (misfits.contains(value) && misfits.at(value) <= *misfit)) continue;
        misfits[value] = *misfit;
        causes[value] = mistake.cause;
      }
    }
    settle([&](const WrongResult& wrong) { return causes[wrong.result().value]; });
  }

  void try_masked_block(const Mistake& mistake) {
    if (!may_rerun()) return;
    const Estimates results = open_results_of(mistake);
    settle([&](const WrongResult& wrong) {
      const std::vector<double>& reached = results.at(wrong.result().value).value.values;
      const auto is_reached = [&](const WrongElement& element) {
        return std::isnan(element.got) && std::isnan(reached[element.offset]);
      };
      return wrong.has_only(is_reached) ? mistake.cause : "";
    });
  }

  // Ties are broken in many ways. Their elements are those that this ever changes.
  void try_ties() {
    constexpr int most_tries = 32;
    std::map<ValueId, std::vector<bool>> tied;
    for (int n = 0; n < most_tries && may_rerun(); ++n) {
      const std::optional<Mistake> mistake = broken_ties(reference_, n);
      if (!mistake) return;
      const Estimates results = open_results_of(*mistake);
      bool has_ties = false;
      settle([&](const WrongResult& wrong) {
        const std::vector<double>& values = results.at(wrong.result().value).value.values;
        std::vector<bool>& changes = tied[wrong.result().value];
        changes.resize(values.size());
        for (Index i = 0; i < std::ssize(values); ++i) {
          changes[i] = changes[i] || !wrong.accepts(values[i], i);
          has_ties |= changes[i];
        }
        return is_only_at_ties(wrong, changes) ? mistake->cause : "";
      });
      // The first two tries are opposite, so between them they meet every tie.
      if (n > 0 && !has_ties) return;
    }
  }

  CaseReference& reference_;
  Backend& backend_;
  const JudgeOptions& options_;
  std::vector<Open> open_;
  bool is_forward_wrong_ = false;
  double start_ = now_in_seconds();
};

}  // namespace

void diagnose(CaseReference& reference, Backend& backend, const JudgeOptions& options,
              const std::vector<Failure>& failures) {
  if (failures.empty()) return;
  try {
    Diagnosis(reference, backend, options, failures).run();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // It takes more memory than the verdict did, and that stands without it.
  }
}

}  // namespace distop
