#include "search/tally.hpp"

#include <ranges>

namespace distop {
namespace {

std::map<std::string, bool> effects_in(const Plan& plan) {
  const Step& step = plan.steps[0];
  if (!step.request->op->effects) return {};
  std::vector<Dims> shapes;
  shapes.reserve(step.inputs.size());
  for (const Use& use : step.inputs) shapes.push_back(*plan.tensors[use.tensor].shape);
  return step.request->op->effects(step.request->params, shapes);
}

CutKind cut_kind_of(const Layout& layout) {
  CutKind kind = layout.summands() > 1 ? CutKind::even : CutKind::none;
  for (const Cut& cut : layout.cuts) {
    if (cut.spans.size() < 2) continue;
    const auto [least, most] = std::ranges::minmax(cut.spans | std::views::transform(&Span::held));
    if (least == 0) return CutKind::empty;
    kind = std::max(kind, least == most ? CutKind::even : CutKind::uneven);
  }
  return kind;
}

// A framework chooses its outputs' layouts, so those say nothing of what it was asked.
CutKind cut_kind_of(const Plan& plan, bool of_inputs_only) {
  CutKind kind = CutKind::none;
  for (const Tensor& tensor : plan.tensors) {
    const bool is_input = tensor.role == Tensor::Role::input;
    if (is_input && tensor.layout->summands() > 1) return CutKind::partial;
    if (is_input || !of_inputs_only) kind = std::max(kind, cut_kind_of(*tensor.layout));
  }
  return kind;
}

// For a trial that was judged or refused.
std::string end_of(const Trial& trial) {
  if (trial.has_failed()) return std::string(name_of(trial.failure()));
  if (trial.unjudged.empty()) return "passed";
  return trial.is_right_forward ? "refused_backward" : "refused";
}

// Cases in which every rank holds all would pass with no communication.
bool has_refused_every_cut(const Search& search) {
  bool has_cuts = false;
  for (const auto& [kind, ends] : search.cuts) {
    if (kind == CutKind::none) continue;
    if (ends.contains("passed")) return false;
    has_cuts = true;
  }
  return has_cuts;
}

}  // namespace

void Tally::add(const Trial& trial, const std::string& name) {
  ++summary_.tried;
  seconds_ = std::max(seconds_, trial.seconds);
  const bool is_refused = trial.unjudged == function_refused;
  if (is_refused || trial.unjudged.empty())
    ++summary_.cuts[cut_kind_of(*trial.plan, has_own_layouts_)][end_of(trial)];
  if (is_refused) summary_.refusal = join(trial.details, "\n");
  if (!trial.unjudged.empty()) {
    if (!is_refused && trial.source) ++unfit_;
    ++summary_.unjudged[trial.unjudged];
    // The first draws are too small for many a reference, so the last tells most.
    examples_[trial.unjudged] = fmt::format(
        "as with {}{}{}", name, trial.details.empty() ? "." : ":", indented(trial.details));
    return;
  }
  if (trial.has_failed()) ++summary_.failed;
  ++summary_.judged;
  most_ranks_ = std::max(most_ranks_, trial.plan->world_size);
  for (const auto& [param, acts] : effects_in(*trial.plan)) effects_[param] |= acts;
  for (const Check& check : trial.verdict.checks) {
    if (check.kind != Check::Kind::allclose || !check.passed || !check.aspect.empty()) continue;
    const std::string why = check.elements == 0 ? "it has no elements" : check.inconclusive;
    std::string& doubt = doubts_.try_emplace(check.tensor, why).first->second;
    if (why.empty()) doubt.clear();
    summary_.share = std::max(summary_.share, check.share);
  }
}

Verdict Tally::verdict(Index most_ranks) const {
  if (summary_.judged == 0) {
    Words reasons;
    for (const auto& [why, count] : summary_.unjudged)
      reasons.push_back(
          fmt::format("In {}, {}, {}", counted(count, "case"), why, examples_.at(why)));
    fail(Code::bad_value, "", "no case was judged.\n{}", join(reasons, "\n"));
  }
  const auto idle = std::ranges::find_if(effects_, [](const auto& each) { return !each.second; });
  Verdict verdict;
  for (const auto& [tensor, why] : doubts_) {
    if (!why.empty()) {
      verdict.caveats.push_back({tensor, why});
    } else if (most_ranks_ == 1 && most_ranks > 1) {
      verdict.caveats.push_back({tensor, "no case with more than one rank was judged"});
    } else if (has_refused_every_cut(summary_)) {
      verdict.caveats.push_back(
          {tensor, "the function refused every case with a tensor that is cut"});
    } else if (idle != effects_.end()) {
      verdict.caveats.push_back(
          {tensor,
           fmt::format("{} changed nothing in any case. Use a smaller one, or longer `sizes`",
                       idle->first)});
    } else if (unfit_ > 3 * summary_.judged) {
      verdict.caveats.push_back(
          {tensor, "most cases could not be judged, and the rest may be trivial"});
    }
  }
  return verdict;
}

}  // namespace distop
