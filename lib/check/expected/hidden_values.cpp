#include "check/expected/hidden_values.hpp"

#include <numeric>

#include "check/expected/simulation.hpp"

// Bounds that are carried from step to step grow as if every rounding did its worst, and after a
// few steps exceed the values. So the case is run with simulated roundings, and the allowance
// follows from how far its results move.
namespace distop {
namespace {

// Whether a step may have got something other than what the judge can read. A recording never
// tells: a fused program writes a rounded value, and goes on with the unrounded one.
bool hides_operands(Subject& subject) {
  const Plan& plan = subject.plan();
  for (const Step& step : plan.steps) {
    for (const Use& use : step.inputs) {
      const Tensor& tensor = plan.tensors[use.tensor];
      const bool is_computed = tensor.role != Tensor::Role::input;
      if (subject.live() == nullptr && (is_computed || rounds_when_combined(tensor))) return true;
      if (arrives_rounded(plan, use) && !subject.shows(use.local)) return true;
    }
  }
  return subject.live() != nullptr &&
         std::ranges::any_of(results_of(plan),
                             [&](const Result& result) { return !subject.shows(result.value); });
}

// The size of the mean, and so many standard deviations more.
long double beyond_mean(const std::vector<long double>& values, double deviations) {
  const auto count = static_cast<long double>(values.size());
  const long double mean = std::accumulate(values.begin(), values.end(), 0.0L) / count;
  long double squares = 0;
  for (const long double value : values) squares += (value - mean) * (value - mean);
  return std::abs(mean) + deviations * std::sqrt(squares / count);
}

// How far one result has moved in the simulated runs.
class Deviations {
 public:
  Deviations(BlockMap map, Array still)
      : map_(std::move(map)),
        still_(std::move(still)),
        squares_(still_.size()),
        sizes_(map_.arrays()),
        alongs_(map_.arrays()) {}

  void add(const Array& moved) {
    for (Index array = 0; array < map_.arrays(); ++array) {
      long double squares = 0;
      long double along = 0;
      map_.for_each_run({array, map_.box_of(array)}, [&](Index, Index first, Index count) {
        for (Index i = first; i < first + count; ++i) {
          const long double deviation = deviation_at(i, moved);
          squares_[i] += deviation * deviation;
          if (std::isinf(deviation) || deviation == 0) continue;
          squares += deviation * deviation;
          along += deviation * still_.values[i];
          largest_ = std::max(largest_, static_cast<double>(std::abs(deviation)));
        }
      });
      sizes_[array].push_back(std::sqrt(squares));
      alongs_[array].push_back(along);
    }
  }

  // The runs double the roundings. The further factors here make up for how few the runs
  // are: by Student's t, a right result exceeds an element's allowance about once in 10^8, and each
  // of a tensor's less than once in 10^4.
  Allowance allowance(bool may_jump) const {
    Allowance allowed;
    for (const long double squares : squares_) {
      const auto deviation = static_cast<double>(std::sqrt(squares / simulated_runs));
      allowed.elements.push_back(8 * deviation + (may_jump ? 2 * largest_ : 0));
    }
    for (Index array = 0; array < map_.arrays(); ++array) {
      allowed.sizes.push_back(beyond_mean(sizes_[array], 4));
      allowed.alongs.push_back(beyond_mean(alongs_[array], 3.5));
    }
    return allowed;
  }

 private:
  // Infinite where rounding decides whether the element is finite.
  long double deviation_at(Index i, const Array& moved) const {
    const double from = still_.values[i];
    const double to = moved.values[i];
    if (from == to || (std::isnan(from) && std::isnan(to))) return 0;
    return std::isfinite(from) && std::isfinite(to) ? static_cast<long double>(to) - from
                                                    : HUGE_VAL;
  }

  BlockMap map_;
  Array still_;
  std::vector<long double> squares_;  // by element
  double largest_ = 0;
  std::vector<std::vector<long double>> sizes_;  // these two by array and run
  std::vector<std::vector<long double>> alongs_;
};

// In 16 bits, rounding flips many a relu and changes many a maximum, and the runs meet only some of
// those. So any element of a gradient that follows may jump as far as one did in them.
bool may_jump(const CaseReference& reference, const Result& result) {
  const Plan& plan = reference.plan();
  if (!result.is_gradient() || std::ranges::none_of(plan.tensors, is_16_bit, &Tensor::dtype))
    return false;
  for (int step = result.step; step < std::ssize(plan.steps); ++step) {
    if (reference.op(step).has_jumps()) return true;
  }
  return false;
}

}  // namespace

void assume_expected(CaseReference& reference, const Result& result) {
  reference.operands().assume(result.value, reference.expected_whole(result).value);
}

Estimates results_of_mistake(Subject& subject, Backend& backend, JudgeOptions options,
                             const Mistake& mistake, const std::set<ValueId>& wanted) {
  options.arithmetic.foreign = false;
  CaseReference mistaken(subject, backend, options, mistake);
  Estimates results;
  for (const Result& result : results_of(subject.plan())) {
    if (wanted.contains(result.value)) results[result.value] = mistaken.expected_whole(result);
    if (results.size() == wanted.size()) break;
    if (!subject.shows(result.value)) assume_expected(mistaken, result);
  }
  return results;
}

std::map<ValueId, Allowance> allowances_for_hidden_values(Subject& subject, Backend& backend,
                                                          const JudgeOptions& options) {
  if (!hides_operands(subject)) return {};
  CaseReference reference(subject, backend, options);
  WholeTensors still = simulated_results(subject, backend, options, std::nullopt);
  std::map<ValueId, Deviations> deviations;
  for (const Result& result : results_of(subject.plan())) {
    if (!still.contains(result.value)) continue;
    deviations.try_emplace(result.value, reference.blocks_of(result).map(),
                           std::move(still.at(result.value)));
  }
  for (int run = 0; run < simulated_runs; ++run) {
    for (const auto& [value, moved] : simulated_results(subject, backend, options, run))
      deviations.at(value).add(moved);
  }
  std::map<ValueId, Allowance> allowances;
  for (const Result& result : results_of(subject.plan())) {
    if (!deviations.contains(result.value)) continue;
    allowances[result.value] = deviations.at(result.value).allowance(may_jump(reference, result));
  }
  return allowances;
}

void widen(reference::Estimate& want, const Allowance& allowance, const BlockMap& map,
           const reference::Patch& tile) {
  std::vector<double> extra(want.value.size());
  map.copy_out(allowance.elements, tile, extra.data());
  widen(want, extra);
  for (Index i = 0; i < want.value.size(); ++i) {
    if (std::isinf(extra[i])) want.excuse(i);
  }
}

ShownOperands::ShownOperands(const Subject& subject) : plan_(&subject.plan()) {
  const auto shows_value = [&](const Use& use) {
    const Tensor& tensor = plan_->tensors[use.tensor];
    return tensor.role == Tensor::Role::input || subject.shows(tensor.value);
  };
  const auto shows_gradient = [&](const Use& use) {
    const Tensor& tensor = plan_->tensors[use.tensor];
    return !tensor.differentiable || tensor.gradient == tensor.incoming ||
           subject.shows(tensor.gradient);
  };
  for (const Step& step : plan_->steps) {
    inputs_.push_back(std::ranges::all_of(step.inputs, shows_value));
    gradients_.push_back(std::ranges::all_of(step.outputs, shows_gradient));
  }
}

bool ShownOperands::cover(const Result& result) const {
  return std::ranges::all_of(steps_making(*plan_, result), [&](int step) {
    return inputs_[step] && (gradients_[step] || !result.is_gradient());
  });
}

}  // namespace distop
