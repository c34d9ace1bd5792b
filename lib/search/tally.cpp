#include "search/tally.hpp"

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

}  // namespace

void Tally::add_unjudged(const std::string& why, const std::string& name, const Words& details) {
  ++summary_.tried;
  ++summary_.unjudged[why];
  // The first draws are too small for many a reference, so the last tells most.
  examples_[why] =
      fmt::format("as with {}{}{}", name, details.empty() ? "." : ":", indented(details));
}

void Tally::add(const Trial& trial, const std::string& name) {
  seconds_ = std::max(seconds_, trial.seconds);
  if (!trial.unjudged.empty() && trial.unjudged != function_refused) ++unfit_;
  if (!trial.unjudged.empty()) return add_unjudged(trial.unjudged, name, trial.details);
  ++summary_.tried;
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
