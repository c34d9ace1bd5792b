#include "check/expected/case_reference.hpp"

#include "check/allclose.hpp"
#include "check/backend/references.hpp"
#include "check/expected/step_reference.hpp"
#include "plan/op_info.hpp"

namespace distop {

using reference::Estimate;
using reference::Patch;
using reference::Query;

namespace {

bool takes_backend(ReferenceKind kind, const reference::ReferenceOp& op) {
  constexpr double most_float64_products = 3e7;  // about a third of a second in the loops
  if (op.outputs()[0].rankwise) return false;    // which has no undivided form
  if (kind == ReferenceKind::automatic) return op.products() > most_float64_products;
  return kind == ReferenceKind::backend;
}

// The dtypes that a result of a step is converted to on its way, where they lack some of its
// digits.
std::vector<DType> lossy_conversions(const Plan& plan, const Step& step, const Query& query) {
  std::vector<DType> way;
  if (query.kind == Query::Kind::output)
    way = {step.dtype, plan.tensors[step.outputs[query.index].tensor].dtype};
  if (query.kind == Query::Kind::gradient) {
    const Tensor& x = plan.tensors[step.inputs[query.index].tensor];
    way = {plan.tensors[step.outputs[0].tensor].dtype, x.dtype, x.gradient_dtype};
  }
  std::vector<DType> lossy;
  for (std::size_t i = 1; i < way.size(); ++i) {
    if (!is_integer(way[i]) && !holds_all_of(way[i], way[i - 1])) lossy.push_back(way[i]);
  }
  return lossy;
}

// Widens the bounds of another.
class WideningEvaluator final : public reference::Evaluator {
 public:
  WideningEvaluator(std::unique_ptr<Evaluator> made, std::function<void(Estimate&)> widen)
      : made_(std::move(made)), widen_(std::move(widen)) {}

  Index tile_size() const override { return made_->tile_size(); }
  double cost(const Patch& tile) const override { return made_->cost(tile); }
  Estimate evaluate(const Patch& tile, const reference::Team& team) override {
    Estimate estimate = made_->evaluate(tile, team);
    widen_(estimate);
    return estimate;
  }

 private:
  std::unique_ptr<Evaluator> made_;
  std::function<void(Estimate&)> widen_;
};

void allow_for_slack(Estimate& estimate, const Tolerance& slack) {
  const Closeness closeness(DType::float64, slack);
  std::vector<double> extra = estimate.value.values;
  for (double& each : extra) each = std::isfinite(each) ? closeness.tolerance(each, 0) : 0;
  widen(estimate, extra);
}

}  // namespace

Limits limits_of(const Plan& plan, const Result& result) {
  const Tensor& tensor = plan.tensors[result.tensor];
  return result.is_gradient() ? gradient_limits(tensor) : Limits{tensor.dtype, tensor.dtype};
}

std::vector<Result> results_of(const Plan& plan) {
  std::vector<Result> results;
  const auto add_gradient = [&](int index) {
    const Tensor& tensor = plan.tensors[index];
    if (tensor.gradient == tensor.incoming) return;
    results.push_back({.tensor = index,
                       .value = tensor.gradient,
                       .name = tensor.gradient_name(),
                       .step = first_use(plan, index),
                       .output = std::nullopt});
  };
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    for (int output = 0; output < std::ssize(plan.steps[step].outputs); ++output) {
      const int index = plan.steps[step].outputs[output].tensor;
      const Tensor& tensor = plan.tensors[index];
      results.push_back({.tensor = index,
                         .value = tensor.value,
                         .name = tensor.name,
                         .step = step,
                         .output = output});
    }
  }
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    for (const Use& use : step->outputs) add_gradient(use.tensor);
  }
  for (int input = 0; input < std::ssize(plan.source->inputs); ++input) add_gradient(input);
  return results;
}

std::vector<Reading> sources_of_gradient(const Plan& plan, int tensor) {
  std::vector<Reading> sources = plan.tensors[tensor].readings;
  std::erase_if(sources, [&](const Reading& reading) {
    const Step& step = plan.steps[reading.step];
    return !step.runs_backward || !step.inputs[reading.input].differentiable;
  });
  return sources;
}

std::vector<int> steps_making(const Plan& plan, const Result& result) {
  if (!result.is_gradient()) return {result.step};
  std::vector<int> steps;
  for (const Reading& source : sources_of_gradient(plan, result.tensor)) {
    if (steps.empty() || steps.back() != source.step) steps.push_back(source.step);
  }
  return steps;
}

CaseReference::CaseReference(Subject& subject, Backend& backend, const JudgeOptions& options,
                             Mistake mistake)
    : subject_(&subject),
      options_(options),
      mistake_(std::move(mistake)),
      resources_{.most = options.tile.value_or(default_tile), .everyone = subject.team(1)},
      operands_(subject, resources_) {
  for (int step = 0; step < std::ssize(plan().steps); ++step)
    ops_.push_back(choose_op(step, backend));
}

std::unique_ptr<reference::ReferenceOp> CaseReference::choose_op(int step, Backend& backend) {
  const Step& planned = plan().steps[step];
  const OpInfo& info = *planned.request->op;
  if (auto mistaken = mistake_.op ? mistake_.op(step) : nullptr) return mistaken;
  if (options_.own_reference) return options_.own_reference();
  if (info.from_plugin) {
    DISTOP_ASSERT(!options_.tile, "a plugin's op is judged on whole tensors only");
    uses_backend_ = true;
    return plugin_reference(plan(), planned, backend);
  }
  std::unique_ptr<reference::ReferenceOp> op = independent_reference(plan(), planned);
  // Only a product can go to the backend piece by piece.
  if (!takes_backend(options_.reference, *op) || (options_.tile && !info.multiplies)) return op;
  // The backend would round, and so could not show that a conversion does.
  const Tensor& y = plan().tensors[planned.outputs[0].tensor];
  if (y.dtype != planned.dtype || y.gradient_dtype != planned.dtype) return op;
  uses_backend_ = true;
  const auto record = [this, dtype = planned.dtype](const reference::Spot& spot) {
    merge_into(spots_, spot_check(dtype, spot));
  };
  if (!info.multiplies) return backend_reference(plan(), planned, backend, std::move(op), record);
  multipliers_[step] = backend_multiplier(planned.dtype, backend, record);
  return op;
}

Query CaseReference::query(int step, Query::Kind kind, int index, std::optional<int> only_input) {
  const Step& planned = plan().steps[step];
  const bool is_gradient = kind == Query::Kind::gradient;
  const Use& use = (is_gradient ? planned.inputs : planned.outputs)[index];
  Query query{.kind = kind,
              .index = index,
              .precision = precision_of(plan(), options_.arithmetic, step, use, is_gradient),
              .inputs = {}};
  if (is_gradient) only_input = index;
  // A mistake may alter any input.
  if (only_input && !mistake_.alter && op(step).place_of(*only_input)) {
    query.only_input = only_input;
    query.inputs = {operands_.input_of(planned.inputs[*only_input])};
  } else {
    query.inputs = operands_.inputs_of(planned);
  }
  if (is_gradient) query.output_gradients = operands_.output_gradients_of(planned);
  if (mistake_.alter) mistake_.alter(step, query);
  return query;
}

std::unique_ptr<reference::Evaluator> CaseReference::evaluator(int step, Query query) const {
  reference::Resources resources = resources_;
  if (multipliers_.contains(step)) resources.multiplier = &multipliers_.at(step);
  const std::vector<DType> conversions = lossy_conversions(plan(), plan().steps[step], query);
  std::unique_ptr<reference::Evaluator> evaluator = op(step).evaluator(std::move(query), resources);
  const bool has_slack = options_.slack.is_stated();
  if (conversions.empty() && !has_slack) return evaluator;
  return std::make_unique<WideningEvaluator>(std::move(evaluator), [=, this](Estimate& estimate) {
    for (const DType dtype : conversions) allow_for_rounding(estimate, dtype);
    if (has_slack) allow_for_slack(estimate, options_.slack);
  });
}

void CaseReference::for_each_tile(const BlockReader& held, const Evaluators& evaluators,
                                  const TakeParts& take) const {
  const auto evaluate = [&](const Patch& tile, const reference::Team& team) {
    std::vector<Estimate> parts;
    parts.reserve(evaluators.size());
    for (const auto& evaluator : evaluators) parts.push_back(evaluator->evaluate(tile, team));
    if (team.place == 0) take(tile, std::move(parts));
  };
  for_each_own_tile(*subject_, held, evaluators, light_tile(), evaluate);
  subject_->meet();
}

// A gradient has a part from each use of its tensor.
Evaluators CaseReference::evaluators_of(const Result& result) {
  Evaluators evaluators;
  if (!result.is_gradient()) {
    evaluators.push_back(
        evaluator(result.step, query(result.step, Query::Kind::output, *result.output)));
    return evaluators;
  }
  for (const auto& [step, input] : sources_of_gradient(plan(), result.tensor))
    evaluators.push_back(evaluator(step, query(step, Query::Kind::gradient, input)));
  return evaluators;
}

// What combining the summands of x may cost, at the places of y to which the op takes them.
std::vector<double> CaseReference::moved_bounds(const Result& result, const Patch& tile) {
  const Tensor& x = plan().tensors[plan().steps[result.step].inputs[0].tensor];
  const BlockReader& summands = operands_.blocks(x, x.value);
  if (plan().tensors[result.tensor].rankwise() || x.rankwise())
    return summands.read_with_bounds(tile).bound;
  const auto read = [&](const Patch& patch, double* values) {
    const Estimate combined = summands.read_with_bounds(patch);
    for (Index i = 0; i < combined.value.size(); ++i) values[i] = combined.bound_at(i);
  };
  const Query of_bounds{.kind = Query::Kind::output,
                        .index = 0,
                        .precision = {},
                        .inputs = {{read, [] { return false; }}}};
  return op(result.step)
      .evaluator(of_bounds, {.most = resources_.most})
      ->evaluate(tile, {})
      .value.values;
}

// Where no kernel comes between, the summands of x are combined on their way into y.
Estimate CaseReference::complete_output(const Result& result, const Patch& tile, Estimate made) {
  const Use& use = plan().steps[result.step].inputs[0];
  const Tensor& x = plan().tensors[use.tensor];
  if (use.local == no_value && rounds_when_combined(x) && subject_->shows(x.value))
    widen(made, moved_bounds(result, tile));
  // A pad's constant is stored as the dtype can, and what follows is computed from that.
  if (options_.arithmetic.foreign && made.bound.empty() && op(result.step).has_offset())
    round_to(plan().tensors[result.tensor].dtype, made.value.values.data(), made.value.size());
  return made;
}

Estimate CaseReference::complete_gradient(const Result& result, const Patch& tile,
                                          std::vector<Estimate> parts) {
  const Tensor& tensor = plan().tensors[result.tensor];
  if (tensor.incoming != no_value)
    parts.push_back({read_patch(operands_.reader_of(tensor, tensor.incoming), tile), {}});
  if (parts.empty()) parts.push_back({Array::zeros(tile.box.shape), {}});
  return sum_of(std::move(parts), gradient_limits(tensor));
}

void CaseReference::for_each_expected(const Result& result,
                                      const std::function<void(const Patch&, Estimate)>& take) {
  const BlockReader& held = blocks_of(result);
  for_each_tile(held, evaluators_of(result), [&](const Patch& tile, std::vector<Estimate> parts) {
    Estimate want = result.is_gradient() ? complete_gradient(result, tile, std::move(parts))
                                         : complete_output(result, tile, std::move(parts[0]));
    allow_for_average(want, held.map().layout(), held.map().dtype());
    take(tile, std::move(want));
  });
}

Estimate CaseReference::expected_whole(const Result& result) {
  const BlockMap& map = blocks_of(result).map();
  Estimate whole{Array::zeros(map.whole_shape()), {}};
  for_each_expected(
      result, [&](const Patch& tile, const Estimate& want) { assemble(map, tile, want, whole); });
  return whole;
}

void assemble(const BlockMap& map, const Patch& tile, const Estimate& part, Estimate& whole) {
  map.copy_in(part.value.values.data(), tile, whole.value.values);
  if (!part.bound.empty()) {
    whole.bound.resize(whole.value.size());
    map.copy_in(part.bound.data(), tile, whole.bound);
  }
  if (!part.noise.empty()) whole.noise.resize(whole.value.size());
  if (part.excused.empty() && part.noise.empty()) return;
  map.for_each_run(tile, [&](Index in_tile, Index in_whole, Index count) {
    for (Index i = 0; i < count; ++i) {
      if (part.is_excused(in_tile + i)) whole.excuse(in_whole + i);
      if (!part.noise.empty()) whole.noise[in_whole + i] = part.noise[in_tile + i];
    }
  });
}

}  // namespace distop
