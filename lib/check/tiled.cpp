#include "check/tiled.hpp"

#include <numeric>

#include "check/allclose.hpp"
#include "check/multiplier.hpp"
#include "check/tiled_adjoint.hpp"
#include "ops/registry.hpp"

namespace distop {
namespace {

using reference::Estimate;
using reference::Patch;
using reference::Result;
using Checks = std::vector<Check>;

class TiledJudge {
 public:
  TiledJudge(Courier& courier, const JudgeOptions& options, Index most)
      : steps_(courier, options, most),
        plan_(steps_.plan()),
        dtype_(plan_.source->dtype),
        world_(courier.executor().world()) {}

  void judge(const Wholes& wholes, Verdict& verdict) {
    Checks& checks = verdict.checks;
    for (const Given& given : givens_of(plan_)) judge_given(given, wholes, checks);
    std::vector<int> order(plan_.source->inputs.size());
    std::iota(order.begin(), order.end(), 0);
    for (int step = 0; step < std::ssize(plan_.steps); ++step) {
      const Step& planned = plan_.steps[step];
      for (const Use& use : planned.inputs) judge_received(step, use, checks);
      for (int i = 0; i < std::ssize(planned.outputs); ++i) {
        judge_output(step, i, checks);
        order.push_back(planned.outputs[i].tensor);
      }
    }

    // A gradient is spoiled as it is judged, so those that are computed from it come first. They
    // are reported in the order in which they were made.
    const auto place = std::ssize(checks);
    std::vector<TiledAdjoint> adjoints;
    for (const int index : order) {
      const Tensor& tensor = plan_.tensors[index];
      if (tensor.gradient == tensor.incoming) continue;
      const Checks own = judge_gradient(index, adjoints.emplace_back(steps_, index));
      checks.insert(tensor.role == Tensor::Role::input ? checks.end() : checks.begin() + place,
                    own.begin(), own.end());
      if (!adjoints.back().takes_forward_pass()) adjoints.back().use_derivative();
    }

    team_among(steps_.courier(), 1).combine(std::span(&overflows_, 1), [](bool& own, bool other) {
      own = own || other;
    });
    std::vector<bool> intact(plan_.source->inputs.size(), true);
    for (TiledAdjoint& adjoint : adjoints) {
      if (adjoint.takes_forward_pass() && !overflows_) adjoint.use_forward_pass(wholes, intact);
      checks.push_back(adjoint.check(overflows_));
    }
    // The forward passes have put y's reference to use again.
    const Check spots = gathered(world_, steps_.take_spots());
    const auto first_spots = std::ranges::find(checks, spots_subject, &Check::subject);
    if (first_spots != checks.end()) merge_into(*first_spots, spots);
    if (steps_.uses_backend()) verdict.reference = "backend";
  }

 private:
  Comparison comparison_of(const Holdings& held) const {
    return {held.placed(), Closeness(dtype_, plan_.source->tolerance)};
  }

  // What all processes found, on the root.
  void report(const Check& own, const std::string& name, std::string_view subject, int step,
              Checks& checks) const {
    Check& check = checks.emplace_back(gathered(world_, own));
    check.tensor = name;
    check.subject = subject;
    check.step = step;
  }

  // `want` completes what a tile should be from the evaluators' parts.
  void compare(const Holdings& held, const Evaluators& evaluators, const std::string& name,
               int step, Checks& checks,
               const std::function<Estimate(const Patch&, std::vector<Estimate>)>& want,
               TiledAdjoint* adjoint = nullptr) {
    Comparison comparison = comparison_of(held);
    steps_.for_each_tile(held, evaluators, [&](const Patch& tile, std::vector<Estimate> parts) {
      Estimate wanted = want(tile, std::move(parts));
      allow_for_average(wanted, held.placed().layout(), dtype_);
      overflows_ = overflows_ || overflows(wanted, dtype_);
      Array got = adjoint == nullptr ? Array{} : Array::zeros(tile.box.shape);
      held.for_each_replica(tile, [&](const Box& box, const Combined& block) {
        comparison.add_part(box, block, tile.box, wanted);
        if (adjoint != nullptr)
          copy_shared(box, block.values.values.data(), tile.box, got.values.data());
      });
      if (adjoint != nullptr) adjoint->add_gradient(tile, got, wanted);
    });
    report(steps_.take_spots(), name, spots_subject, step, checks);
    if (checks.back().elements == 0) checks.pop_back();
    report(comparison.check(), name, "", step, checks);
  }

  // What no fill defines is read from its blocks, so those must still hold what they were given.
  void judge_given(const Given& given, const Wholes& wholes, Checks& checks) {
    const Tensor& tensor = *given.tensor;
    if (Source::can_make(tensor.fill) ||
        (given.value == tensor.value && rounds_when_combined(tensor)))
      return;
    const Holdings& held = steps_.readers().held(tensor, given.value);
    const Placed& placed = held.placed();
    Comparison comparison(placed, Closeness(dtype_, {}));
    for (Index array = 0; world_.is_root() && array < placed.arrays(); ++array) {
      const Tiles slabs = Tiles::slabs(placed.box_of(array), steps_.light_tile());
      for (Index n = 0; n < slabs.size(); ++n) {
        const Patch slab{array, slabs[n]};
        Estimate want{Array::zeros(slab.box.shape), {}};
        placed.for_each_run(slab, [&](Index in_slab, Index in_whole, Index count) {
          std::copy_n(&wholes.at(given.value).values[in_whole], count, &want.value.values[in_slab]);
        });
        held.for_each_replica(slab, [&](const Box& box, const Combined& block) {
          comparison.add_part(box, block, slab.box, want);
        });
      }
    }
    steps_.courier().meet();
    report(comparison.check(), given.name, "as it was given", 0, checks);
    if (checks.back().passed) checks.pop_back();
  }

  // A partial tensor reaches a kernel as the ranks summed it, so that sum is checked by itself.
  void judge_received(int step, const Use& use, Checks& checks) {
    const Holdings* received = steps_.readers().received(use);
    if (received == nullptr) return;
    const Tensor& tensor = plan_.tensors[use.tensor];
    const Holdings& summands = steps_.readers().held(tensor, tensor.value);
    Comparison comparison = comparison_of(*received);
    steps_.for_each_tile(summands, {}, [&](const Patch& tile, const std::vector<Estimate>&) {
      const Estimate want = summands.read_with_doubts(tile);
      received->for_each_replica(tile, [&](const Box& box, const Combined& block) {
        comparison.add_part(box, block, tile.box, want);
      });
    });
    report(comparison.check(), tensor.name, combined_subject, step, checks);
  }

  void judge_output(int step, int output, Checks& checks) {
    const Step& planned = plan_.steps[step];
    const Tensor& x = plan_.tensors[planned.inputs[0].tensor];
    const Tensor& y = plan_.tensors[planned.outputs[output].tensor];
    const bool goes_straight = planned.inputs[0].local == no_value && rounds_when_combined(x);
    Evaluators evaluators;
    evaluators.push_back(steps_.evaluator(step, steps_.result(step, Result::Kind::output, output)));
    compare(steps_.readers().held(y, y.value), evaluators, y.name, step, checks,
            [&](const Patch& tile, std::vector<Estimate> parts) {
              if (goes_straight)
                widen(parts[0], steps_.readers().held(x, x.value).read_with_doubts(tile).bound);
              return std::move(parts[0]);
            });
  }

  Checks judge_gradient(int index, TiledAdjoint& adjoint) {
    const Tensor& tensor = plan_.tensors[index];
    Evaluators evaluators;
    for (int step = 0; step < std::ssize(plan_.steps); ++step) {
      const Step& planned = plan_.steps[step];
      for (int i = 0; planned.runs_backward && i < std::ssize(planned.inputs); ++i) {
        if (planned.inputs[i].tensor == index && planned.inputs[i].differentiable)
          evaluators.push_back(
              steps_.evaluator(step, steps_.result(step, Result::Kind::gradient, i)));
      }
    }
    const auto want = [&](const Patch& tile, std::vector<Estimate> parts) {
      if (tensor.incoming != no_value)
        parts.push_back(
            {read_patch(steps_.readers().reader_of(tensor, tensor.incoming), tile), {}});
      if (parts.empty()) parts.push_back({Array::zeros(tile.box.shape), {}});
      return sum_of(std::move(parts), dtype_);
    };
    Checks checks;
    compare(steps_.readers().held(tensor, tensor.gradient), evaluators, "d" + tensor.name,
            first_use(plan_, index), checks, want, &adjoint);
    return checks;
  }

  TiledSteps steps_;
  const Plan& plan_;
  DType dtype_;
  World& world_;
  bool overflows_ = false;
};

}  // namespace

bool can_be_tiled(const Plan& plan) {
  return std::ranges::all_of(
      plan.steps, [](const Step& step) { return reference::has_meaning(step.request->op->name); });
}

void judge_in_tiles(Executor& executor, const JudgeOptions& options, Index most,
                    const Wholes& wholes, Verdict& verdict) {
  Courier courier(executor);
  courier.run([&] {
    executor.throw_if_failed();
    TiledJudge(courier, options, most).judge(wholes, verdict);
  });
}

}  // namespace distop
