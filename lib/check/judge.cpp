#include "check/judge.hpp"

#include "check/adjoint.hpp"
#include "check/allclose.hpp"
#include "check/diagnosis/diagnosis.hpp"
#include "check/sensitivity.hpp"
#include "check/sum_dtype.hpp"
#include "check/whole_tensor.hpp"

namespace distop {
namespace {

using reference::Estimate;
using reference::Patch;
using Checks = std::vector<Check>;

constexpr std::string_view spots_aspect = "the reference against float64";

class Judge {
 public:
  Judge(Subject& subject, Backend& backend, const JudgeOptions& options, const WholeTensors& loaded)
      : subject_(subject),
        plan_(subject.plan()),
        backend_(backend),
        options_(options),
        loaded_(loaded),
        allowances_(allowances_for_hidden_values(subject, backend, options)),
        shown_(subject),
        reference_(subject, backend, options) {}

  Findings run() && {
    if (subject_.live() != nullptr) {
      for (const NamedValue& given : givens_of(plan_)) judge_given(given);
    }
    const std::vector<Result> results = results_of(plan_);
    std::vector<Checks> by_result(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Result& result = results[i];
      const bool begins_step = result.output == 0;
      if (begins_step) judge_received(result.step, by_result[i]);
      if (!subject_.shows(result.value)) {
        assume_expected(reference_, result);
        report_spots(result, by_result[i]);
        report_unreadable(result, by_result[i]);
      } else if (!result.is_gradient()) {
        judge_result(result, nullptr, by_result[i]);
      }
    }
    // The adjoint test may spoil a gradient as it is judged, so those that follow from it come
    // first.
    for (Index i = std::ssize(results) - 1; i >= 0; --i) {
      if (results[i].is_gradient() && subject_.shows(results[i].value))
        judge_gradient(results[i], by_result[i]);
    }
    if (!options_.tile) diagnose_failures(results, by_result);
    for (const Checks& checks : by_result)
      findings_.checks.insert(findings_.checks.end(), checks.begin(), checks.end());
    finish_adjoint_tests();
    assess(findings_.checks);
    findings_.used_backend = reference_.uses_backend();
    return std::move(findings_);
  }

 private:
  // What all judges have found.
  Check report(const Check& own, const std::string& name, std::string_view aspect, int step) const {
    Check check = gathered(subject_.judges(), own);
    check.tensor = name;
    check.aspect = aspect;
    check.step = step;
    return check;
  }

  void report_spots(const Result& result, Checks& checks) {
    if (!reference_.uses_backend()) return;
    const Check spots =
        report(reference_.take_spot_checks(), result.name, spots_aspect, result.step);
    if (spots.elements > 0) checks.push_back(spots);
  }

  void report_unreadable(const Result& result, Checks& checks) {
    const Unreadable* unreadable = subject_.unreadable(result.value);
    if (unreadable == nullptr) return;
    Check check = report({}, result.name, "", result.step);
    check.kind = unreadable->kind;
    check.is_step_known = false;
    check.passed = false;
    check.is_missing = unreadable->is_missing;
    check.share = HUGE_VAL;
    check.note = unreadable->why;
    checks.push_back(check);
  }

  // What no fill defines is read from its blocks, so those must still hold what they were given.
  void judge_given(const NamedValue& given) {
    const Tensor& tensor = *given.tensor;
    if (FillGenerator::can_make(tensor.fill) || !is_given_exactly(tensor, given.value)) return;
    const BlockReader& held = reference_.operands().blocks(tensor, given.value);
    const BlockMap& map = held.map();
    Comparison comparison(map, Closeness(map.dtype(), {}));
    const Index own_arrays = subject_.judges().is_root() ? map.arrays() : 0;
    for (Index array = 0; array < own_arrays; ++array) {
      for_each_slab(map.box_of(array), reference_.light_tile(), [&](const Box& slab, Range) {
        Estimate want{Array::zeros(slab.shape), {}};
        map.copy_out(loaded_.at(given.value).values, {array, slab}, want.value.values.data());
        held.for_each_replica({array, slab}, [&](const Block& part, const CombinedBlock& block) {
          comparison.add_part(part, block, slab, want);
        });
      });
    }
    subject_.meet();
    const Check check = report(comparison.check(), given.name, "as it was given", 0);
    if (!check.passed) findings_.checks.push_back(check);
  }

  // A partial tensor reaches a kernel as the ranks summed it, which may differ from the float64 sum
  // by enough to flip a relu. So that sum is checked by itself, and the step is judged from it.
  void judge_received(int step, Checks& checks) {
    for (const Use& use : plan_.steps[step].inputs) {
      const BlockReader* received = reference_.operands().received(use);
      if (received == nullptr) continue;
      const Tensor& tensor = plan_.tensors[use.tensor];
      const BlockReader& summands = reference_.operands().blocks(tensor, tensor.value);
      Comparison comparison(received->map(), Closeness(tensor.dtype, plan_.source->tolerance));
      reference_.for_each_tile(summands, {}, [&](const Patch& tile, const std::vector<Estimate>&) {
        const Estimate want = summands.read_with_bounds(tile);
        comparison.expect(want);
        received->for_each_replica(tile, [&](const Block& part, const CombinedBlock& block) {
          comparison.add_part(part, block, tile.box, want);
        });
      });
      checks.push_back(report(comparison.check(), tensor.name, "its summands, combined", step));
      checks.back().dtype = tensor.dtype;
    }
  }

  const Allowance* allowance_of(const Result& result) const {
    const auto found = allowances_.find(result.value);
    return found == allowances_.end() ? nullptr : &found->second;
  }

  // A small operand, such as a weight of ones, does not make the errors alike.
  bool largest_operands_vary(const Result& result) {
    const Step& step = plan_.steps[result.step];
    std::vector<Array> operands;
    const auto include = [&](const Tensor& tensor, ValueId value) {
      Operands& source = reference_.operands();
      const reference::Patch first{0, source.blocks(tensor, value).map().box_of(0)};
      operands.push_back(read_patch(source.reader_of(tensor, value), first));
    };
    for (const Use& use : step.inputs)
      include(plan_.tensors[use.tensor], plan_.tensors[use.tensor].value);
    const Index largest = std::ranges::max(operands, {}, &Array::size).size();
    return std::ranges::all_of(operands, [&](const Array& operand) {
      return operand.size() < largest || vary(operand.values);
    });
  }

  // distop's own kernels round each element once, which leaves the whole tensor nothing to add.
  std::optional<WholeTensorTest> whole_tensor_test(const Result& result,
                                                   const Closeness& closeness) {
    const Allowance* hidden = allowance_of(result);
    const DType dtype = limits_of(plan_, result).digits;
    const bool is_noisy = options_.arithmetic.foreign && is_16_bit(dtype);
    if (closeness.is_stated() || is_integer(dtype) || (!is_noisy && hidden == nullptr))
      return std::nullopt;
    DISTOP_ASSERT(!options_.tile, "another program's results are judged as whole tensors");
    return WholeTensorTest(reference_.blocks_of(result).map(), hidden,
                           is_noisy && largest_operands_vary(result));
  }

  // `adjoint` may be null.
  void judge_result(const Result& result, AdjointTest* adjoint, Checks& checks) {
    const BlockReader& held = reference_.blocks_of(result);
    const BlockMap& map = held.map();
    Array* kept = nullptr;
    if (options_.keep_references)
      kept = &(findings_.references[result.value] = Array::zeros(map.whole_shape()));

    const Limits limits = limits_of(plan_, result);
    const Closeness closeness(limits.range, plan_.source->tolerance);
    Comparison comparison(map, closeness);
    std::optional<WholeTensorTest> whole = whole_tensor_test(result, closeness);
    reference_.for_each_expected(result, [&](const Patch& tile, Estimate want) {
      if (whole) whole->expect(tile, want, limits.digits);
      if (const Allowance* hidden = allowance_of(result)) widen(want, *hidden, map, tile);
      comparison.expect(want);
      if (kept != nullptr) map.copy_in(want.value.values.data(), tile, kept->values);
      std::optional<FarthestReplica> got;
      if (adjoint != nullptr) got.emplace(map, tile.box, want.value);
      held.for_each_replica(tile, [&](const Block& part, const CombinedBlock& block) {
        comparison.add_part(part, block, tile.box, want);
        if (whole) whole->add_part(tile, part, block, want);
        if (got) got->include(part, block);
      });
      if (got) adjoint->add_gradient(tile, std::move(*got).take(), want);
    });

    report_spots(result, checks);
    if (options_.arithmetic.foreign) {
      if (const auto of_sum = test_dtype_of_sum(reference_, result, backend_, options_))
        checks.push_back(*of_sum);
    }
    Check& check = checks.emplace_back(report(comparison.check(), result.name, "", result.step));
    check.dtype = map.dtype();
    check.is_step_known = shown_.cover(result);
    check.must_reject_half =
        !closeness.is_stated() && (options_.arithmetic.foreign || whole.has_value());
    if (whole) whole->finish(check);
  }

  // A result's own check is the last of its list.
  void diagnose_failures(const std::vector<Result>& results, std::vector<Checks>& by_result) {
    std::vector<Failure> failures;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (by_result[i].empty()) continue;
      Check& check = by_result[i].back();
      const Unreadable* unreadable = subject_.unreadable(results[i].value);
      if (!check.passed && check.aspect.empty() && (!unreadable || !unreadable->blocks.empty()))
        failures.push_back({results[i], &check, allowance_of(results[i])});
    }
    diagnose(reference_, backend_, options_, failures);
  }

  void judge_gradient(const Result& result, Checks& checks) {
    if (subject_.live() == nullptr) return judge_result(result, nullptr, checks);
    AdjointTest& adjoint =
        adjoints_.try_emplace(result.tensor, reference_, result.tensor).first->second;
    judge_result(result, &adjoint, checks);
    if (!adjoint.takes_forward_pass()) adjoint.use_derivative();
  }

  void finish_adjoint_tests() {
    Checks& checks = findings_.checks;
    std::vector inputs(plan_.source->inputs.size(), InputState::as_given);
    for (auto& [tensor, adjoint] : adjoints_) {
      if (adjoint.takes_forward_pass()) adjoint.use_forward_pass(loaded_, inputs);
      checks.push_back(adjoint.check());
    }
    if (!reference_.uses_backend()) return;
    // The forward passes have put y's reference to use again.
    const Check spots = gathered(subject_.judges(), reference_.take_spot_checks());
    const auto first_spots = std::ranges::find(checks, spots_aspect, &Check::aspect);
    if (first_spots != checks.end()) merge_into(*first_spots, spots);
  }

  Subject& subject_;
  const Plan& plan_;
  Backend& backend_;
  const JudgeOptions& options_;
  const WholeTensors& loaded_;
  std::map<ValueId, Allowance> allowances_;
  ShownOperands shown_;
  CaseReference reference_;
  std::map<int, AdjointTest> adjoints_;  // by tensor
  Findings findings_;
};

}  // namespace

Findings judge(Subject& subject, Backend& backend, const JudgeOptions& options,
               const WholeTensors& loaded) {
  DISTOP_ASSERT(options.tile || subject.judges().size() == 1, "several judges share whole tensors");
  DISTOP_ASSERT(!options.tile || !options.keep_references, "whole tensors are asked of tiles");
  return Judge(subject, backend, options, loaded).run();
}

std::vector<ValueId> values_to_show(const Plan& plan) {
  std::vector<ValueId> values;
  for (const NamedValue& given : givens_of(plan)) {
    if (is_read_back(*given.tensor, given.value)) values.push_back(given.value);
  }
  for (const Result& result : results_of(plan)) values.push_back(result.value);
  for (const Step& step : plan.steps) {
    for (const Use& use : step.inputs) {
      if (arrives_rounded(plan, use)) values.push_back(use.local);
    }
  }
  return values;
}

}  // namespace distop
