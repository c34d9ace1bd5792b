#include "search/trial.hpp"

#include "check/judge.hpp"
#include "comm/launcher.hpp"
#include "plan/block_sizes.hpp"
#include "scenario/read.hpp"
#include "search/function_op.hpp"
#include "search/rank_subject.hpp"
#include "search/trial_data.hpp"
#include "search/user_reference.hpp"

namespace distop {
namespace {

// Thrown to end a trial that can have no verdict.
struct Unjudged {
  std::string why;
  Words details;
};

std::string order_of_inputs(const StepRequest& step) {
  return fmt::format("{} takes its inputs by position: {}.", step.op->name,
                     join(signature_of(*step.op, step.params, std::ssize(step.in)).inputs));
}

// `sizes` gains those that only outputs have.
void require_fits_signature(const ShardedSignature& signature, const SignedTensor& output,
                            const Dims& shape, Json& sizes) {
  const std::string found =
      fmt::format("the reference gives {} the shape {}", output.name, to_text(shape));
  if (shape.size() != std::ssize(output.dims)) {
    signature.refuse(output.at,
                     fmt::format("{}, and here it has {}.", found,
                                 counted(std::ssize(output.dims), "dimension")),
                     Code::ndim_mismatch);
  }
  for (int d = 0; d < shape.size(); ++d) {
    const SignedSize& size = output.dims[d].size;
    if (!size.name.empty() && !sizes.contains(size.name)) sizes[size.name] = shape[d];
    const Index stated = sizes.value(size.name, size.fixed);
    if (stated == shape[d]) continue;
    signature.refuse(
        size.at,
        fmt::format("{}, but {} is {}.", found, size.name.empty() ? "this" : size.name, stated),
        Code::shape_mismatch);
  }
}

// As DTensor and JAX hold an array: on the whole mesh, in chunks.
bool is_statable(const Layout& layout, const Mesh& mesh, const Declaration& declaration) {
  const Framework framework = declaration.framework;
  if (layout.mesh != mesh || layout.reduce != Reduce::sum) return false;
  Layout plain = layout;
  for (int d = 0; d < layout.shape.size(); ++d) {
    const Dims& axes = layout.cuts[d].axes;
    if (framework == Framework::dtensor && !std::ranges::is_sorted(axes)) return false;
    const bool divides = layout.shape[d] % mesh.extent(axes) == 0;
    if (framework == Framework::jax && !divides && !declaration.uneven) return false;
    plain.cuts[d] = cut_anew(layout.shape[d], mesh, axes, {}, {Split::chunk});
  }
  return same_blocks(plain, layout) && (framework != Framework::jax || layout.partial.empty());
}

// The case is planned again whenever more is known of it: its data, the reference's shapes, and the
// layouts in which a framework returns its results.
class TrialRun {
 public:
  TrialRun(const Bench& bench, const TrialCase& trial_case, Trial& trial)
      : bench_(bench),
        declaration_(bench.declaration),
        case_(trial_case),
        trial_(trial),
        source_(*(trial.source = std::make_unique<Case>(trial_case.source))),
        reference_(bench.workers, bench.options.timeout + 10) {
    options_.reference = ReferenceKind::float64;
    options_.arithmetic = {
        .on_gpu = bench.options.cuda, .tf32 = bench.options.tf32, .foreign = true};
    options_.slack = declaration_.tolerance;
    // A stated tolerance is meant for data of the usual size, so on hard data it only adds.
    if (!case_.hard_fill && !source_.tolerance.is_stated()) {
      source_.tolerance.atol = declaration_.tolerance.atol;
      source_.tolerance.rtol = declaration_.tolerance.rtol;
    }
  }

  void run(const Patience& patience) {
    plan_again();
    require_room();
    settle_data(bench_, case_, plan(), source_);
    plan_again();
    if (declaration_.op == nullptr) find_outputs();
    state_outputs();
    Ranks ranks(bench_.workers, declaration_, worker_case(), patience);
    try {
      run_passes(ranks);
    } catch (RanksFailure& failure) {
      if (failure.is_refusal) throw Unjudged{function_refused, split(failure.check.note, '\n')};
      // A function may well raise on data that has no finite result.
      if (declaration_.op == nullptr && !options_.own_reference) calibrate();
      trial_.verdict.checks = {std::move(failure.check)};
      trial_.error = failure.error;
      trial_.places = failure.places;
    }
    trial_.seconds = ranks.seconds();
    if (trial_.has_failed()) trial_.output = ranks.take_output();
  }

 private:
  const Plan& plan() const { return *trial_.plan; }
  const Tensor& output(std::size_t i) const {
    return plan().tensors[plan().steps[0].outputs[i].tensor];
  }
  Json worker_case() const { return case_json(declaration_, bench_.options, case_, plan()); }

  Domain domain_of(std::size_t input) const {
    const std::optional<DType>& dtype = source_.inputs[input].dtype;
    if (dtype == DType::boolean) return {Domain::mask};
    if (!dtype || !is_integer(*dtype)) return {};
    const std::optional<SignedSize>& limit = case_.signature->inputs[input].limit;
    return Domain::indices_below(limit ? case_.sizes.value(limit->name, limit->fixed) : 1);
  }

  // A function has no outputs until the reference has told their shapes.
  void describe_function() {
    std::vector<Domain> domains;
    domains.reserve(source_.inputs.size());
    for (std::size_t i = 0; i < source_.inputs.size(); ++i) domains.push_back(domain_of(i));
    source_.own_op = function_op(std::move(domains), forms_);
    source_.steps[0].op = source_.own_op.get();
    if (!forms_.empty()) return;
    source_.outputs.clear();
    source_.steps[0].out.clear();
  }

  void plan_again() {
    if (declaration_.op == nullptr) describe_function();
    try {
      trial_.plan = make_plan(source_);
    } catch (const Error& error) {
      if (declaration_.op == nullptr || error.code() == Code::too_large) throw;
      throw Unjudged{"the op does not take the case",
                     {error.path() + ": " + error.what(), order_of_inputs(source_.steps[0])}};
    }
  }

  void require_room() const {
    // The reference gets and returns a dozen copies, and each is held on both sides of a socket.
    const double bytes_per_element = declaration_.op == nullptr ? 1000 : 200;
    double elements = 0;
    for (const Tensor& tensor : plan().tensors)
      elements += total_elements(plan().values[tensor.value]);
    if (elements * bytes_per_element > machine_memory()) {
      fail(Code::too_large, "sizes", "the case needs about {} of memory, and this machine has {}.",
           bytes_text(elements * bytes_per_element), bytes_text(machine_memory()));
    }
  }

  void find_outputs() {
    const ShardedSignature& signature = *case_.signature;
    std::vector<Array> inputs;
    inputs.reserve(plan().tensors.size());
    for (const Tensor& input : plan().tensors)
      inputs.push_back(whole_of(plan(), {&input, input.value, input.name}));
    const auto outputs = reference_.begin(worker_case(), std::move(inputs));
    if (!outputs) throw Unjudged{"the reference raised", reference_.traceback()};
    if (outputs->size() != signature.outputs.size()) {
      signature.refuse(
          signature.outputs[std::min(outputs->size(), signature.outputs.size() - 1)].at,
          fmt::format("the reference returns {}, not {}.", counted(std::ssize(*outputs), "result"),
                      signature.outputs.size()));
    }
    for (std::size_t i = 0; i < outputs->size(); ++i) {
      const auto& [values, dtype, instead] = (*outputs)[i];
      if (!instead.empty()) {
        signature.refuse(signature.outputs[i].at,
                         fmt::format("the reference returns {} for this, not a tensor.", instead));
      }
      forms_.push_back({values.shape, dtype_for(dtype, signature.outputs[i].name)});
      dtypes_.push_back(dtype);
    }
    source_.outputs = case_.source.outputs;
    source_.steps[0].out = case_.source.steps[0].out;
    plan_again();
  }

  void state_outputs() {
    Json sizes = case_.sizes;
    for (std::size_t i = 0; i < source_.outputs.size(); ++i) {
      if (declaration_.op != nullptr) dtypes_.emplace_back(name_of(output(i).dtype));
      if (!case_.signature || output(i).rankwise()) continue;
      const SignedTensor stated = case_.signature->outputs[i].fitted_to(*output(i).shape);
      require_fits_signature(*case_.signature, stated, *output(i).shape, sizes);
      source_.outputs[i].layout = stated.layout_on(case_.mesh);
      for (int d = 0; d < std::ssize(stated.dims) && declaration_.even; ++d) {
        const auto shared = shared_dim(stated.dims[d], (*output(i).shape)[d], case_.mesh);
        if (shared && !shared->divides) throw Unjudged{"an output's cut is uneven", {}};
      }
    }
    plan_again();
    for (std::size_t i = 0; i < source_.inputs.size() && declaration_.has_own_layouts(); ++i) {
      if (!is_statable(*plan().tensors[i].layout, case_.mesh, declaration_))
        throw Unjudged{"the framework cannot state the layout",
                       {to_text(*plan().tensors[i].layout)}};
    }
  }

  // None if the framework has told of none, or of one for another shape.
  std::optional<LayoutRequest> layout_of(const RankResult& result, const Tensor& tensor) const {
    if (result.layout.is_null() || (result.shape && result.shape != tensor.shape))
      return std::nullopt;
    Json json = result.layout;
    for (int axis = 0; axis < case_.mesh.shape().size(); ++axis)
      json["mesh"][case_.mesh.names()[axis]] = case_.mesh.shape()[axis];
    json["allow_empty"] = true;
    const Node node(json, tensor.name);
    return read_layout(node, node);
  }

  void adopt_outputs(const std::vector<RankResult>& results) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (const auto layout = layout_of(results[i], output(i))) source_.outputs[i].layout = layout;
      // A reference may convert to a wider dtype, and not back.
      const std::string own(name_of(source_.dtype));
      if (forms_.empty() || is_integer(forms_[i].dtype) || results[i].blocks[0].dtype != own)
        continue;
      forms_[i].dtype = source_.dtype;
      dtypes_[i] = own;
    }
    plan_again();
  }

  void adopt_gradients(const std::vector<RankResult>& results) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (const auto layout = layout_of(results[i], plan().tensors[i]))
        source_.inputs[i].grad = layout;
    }
    plan_again();
  }

  void calibrate() {
    const std::string why =
        reference_.calibrate_for(plan(), options_.arithmetic, case_.hard_fill.has_value());
    if (!why.empty()) throw Unjudged{why, reference_.traceback()};
    options_.own_reference = [this] { return function_reference(plan(), reference_.function()); };
  }

  void run_passes(Ranks& ranks) {
    const auto run_pass = [&](Direction direction) {
      return ranks.run(direction, plan(), RankSubject(plan(), ranks, dtypes_).blocks());
    };
    const std::vector<RankResult> outputs = run_pass(Direction::forward);
    adopt_outputs(outputs);
    if (declaration_.op == nullptr) calibrate();
    std::vector<RankResult> gradients;
    if (!RankSubject(plan(), ranks, dtypes_).take(Direction::forward, outputs)) {
      source_.backward = false;  // no incoming gradient would fit
      plan_again();
    } else if (plan().steps[0].runs_backward) {
      try {
        gradients = run_pass(Direction::backward);
      } catch (const RanksFailure&) {
        // That excuses no wrong result of the forward pass.
        if (fails_forward(ranks, outputs)) return;
        trial_.is_right_forward = true;
        throw;
      }
      adopt_gradients(gradients);
    }
    judge_results(ranks, outputs, gradients);
  }

  bool fails_forward(Ranks& ranks, const std::vector<RankResult>& outputs) {
    source_.backward = false;
    plan_again();
    judge_results(ranks, outputs, {});
    return trial_.has_failed();
  }

  void judge_results(Ranks& ranks, const std::vector<RankResult>& outputs,
                     const std::vector<RankResult>& gradients) {
    RankSubject subject(plan(), ranks, dtypes_);
    subject.take(Direction::forward, outputs);
    subject.take(Direction::backward, gradients);
    trial_.verdict.checks = judge(subject, bench_.backend, options_, subject.loaded()).checks;
    subject.blame_missing_gradients(trial_.verdict.checks);
    reference_.blame_own_backward(trial_.verdict.checks);
  }

  const Bench& bench_;
  const Declaration& declaration_;
  const TrialCase& case_;
  Trial& trial_;
  Case& source_;
  UserReference reference_;
  JudgeOptions options_;
  std::vector<OutputForm> forms_;  // if the reference is a function
  Words dtypes_;                   // of the outputs, as the framework names them
};

bool has_seen_anything(const Check& check) {
  return check.kind == Check::Kind::allclose && check.elements > 0 && check.inconclusive.empty();
}

}  // namespace

Trial run_trial(const Bench& bench, const TrialCase& trial_case, const std::string& name,
                const Patience& patience) {
  Trial trial;
  try {
    TrialRun(bench, trial_case, trial).run(patience);
  } catch (Unjudged& unjudged) {
    trial.unjudged = unjudged.why;
    trial.details = std::move(unjudged.details);
    return trial;
  } catch (const Error& error) {
    if (name.empty()) throw;
    fail(error.code(), error.path(), "with {}, {}", name, error.what());
  }
  if (trial.has_failed() || std::ranges::any_of(trial.verdict.checks, has_seen_anything))
    return trial;
  trial.unjudged = "no check could have failed";
  for (const Check& check : trial.verdict.checks) {
    if (!check.inconclusive.empty())
      trial.details.push_back(check.tensor + ": " + check.inconclusive);
  }
  return trial;
}

}  // namespace distop
