#include "check/adjoint.hpp"

#include "check/inner_product.hpp"

namespace distop {
namespace {

using reference::Estimate;

bool any_result_overflows(const Judge& judge) {
  for (const Tensor& tensor : judge.plan().tensors) {
    for (const Estimate* result : {judge.wanted(tensor.value), judge.wanted(tensor.gradient)}) {
      if (result != nullptr && overflows(*result, judge.plan().source->dtype)) return true;
    }
  }
  return false;
}

class Test {
 public:
  Test(const Judge& judge, int input, bool undefined)
      : judge_(judge), plan_(judge.plan()), input_(input) {
    const Tensor& tensor = plan_.tensors[input];
    const Estimate& want = *judge.wanted(tensor.gradient);
    v_ = Array::zeros(want.value.shape);
    noise_for(plan_, tensor).make(0, v_.size(), v_.values.data());
    turn_towards(want.value, v_, plan_.source->dtype);
    sides_.add_gradient(v_, judge.whole(tensor.gradient), want);
    if (undefined) sides_.make_undefined();
  }

  const Array& direction() const { return v_; }
  bool is_undefined() const { return sides_.is_undefined(); }

  // J v as the distributed forward pass gave it.
  void use_forward(const std::vector<int>& cofactors, BlockList blocks) {
    const Step& step = plan_.steps[0];
    const Tensor& y = plan_.tensors[step.outputs[0].tensor];
    const Placed placed(plan_, y.value, y.rankwise());
    Array moved = Array::zeros(placed.whole_shape());
    for (const Combined& block : combine(placed.layout(), std::move(blocks), plan_.source->dtype)) {
      placed.copy_into(moved, block.position, block.values.values);
    }
    const auto forward_of = [&](const Array& v) {
      reference::Arrays operands(step.inputs.size());
      operands[input_] = &v;
      for (const int other : cofactors) operands[other] = judge_.inputs_of(0)[other];
      return std::move(
          judge_.model(0).forward(operands, {judge_.precision(0, step.outputs[0])})[0]);
    };
    std::optional<Array> offset;
    if (judge_.meaning(0)->has_offset()) offset = forward_of(Array::zeros(v_.shape)).value;
    sides_.add_forward_pass(std::move(moved), forward_of(v_), offset ? &*offset : nullptr,
                            judge_.whole(y.incoming), y, plan_.source->dtype);
  }

  // J v from the reference, step by step. An error in a gradient between two steps reaches <v, dx>
  // weighted by that tensor's own derivative.
  void use_derivative() {
    by_derivative_ = true;
    std::vector<std::optional<Estimate>> slopes(plan_.tensors.size());
    slopes[input_] = {v_, {}};
    for (int s = 0; s < std::ssize(plan_.steps); ++s) {
      const Step& step = plan_.steps[s];
      reference::Arrays directions;
      for (const Use& use : step.inputs) {
        const std::optional<Estimate>& slope = slopes[use.tensor];
        directions.push_back(use.differentiable && slope ? &slope->value : nullptr);
      }
      if (!step.runs_backward || std::ranges::count(directions, nullptr) == std::ssize(directions))
        continue;
      std::vector<Estimate> results = judge_.model(s).derivative(judge_.inputs_of(s), directions);
      for (std::size_t i = 0; i < results.size(); ++i) {
        const Tensor& tensor = plan_.tensors[step.outputs[i].tensor];
        if (!tensor.differentiable) continue;
        if (tensor.incoming != no_value) {
          sides_.add_output(results[i], judge_.whole(tensor.incoming),
                            tensor.fill.kind == FillKind::normal);
        }
        if (const Estimate* gradient = judge_.wanted(tensor.gradient)) {
          sides_.allow(gradient->bound, results[i].value);
          sides_.allow(results[i].bound, gradient->value);
        }
        slopes[step.outputs[i].tensor] = std::move(results[i]);
      }
    }
  }

  Check result() const { return sides_.check(plan_, input_, by_derivative_); }

 private:
  const Judge& judge_;
  const Plan& plan_;
  int input_;
  Array v_;
  Sides sides_;
  bool by_derivative_ = false;
};

// Runs the forward pass with v in the input's place. The other inputs are zero, unless they
// multiply it.
BlockList forward_along(Executor& executor, const Judge* judge, int input, const Array& v,
                        const std::vector<int>& cofactors) {
  const Plan& plan = executor.plan();
  const std::vector<Given> givens = givens_of(plan);
  const Wholes none;
  for (int i = 0; i < std::ssize(plan.source->inputs); ++i) {
    const Given& given = givens[i];
    if (i == input) {
      // A fill that is known to be whole numbers would be split as such, and v is none.
      Tensor plain = *given.tensor;
      plain.fill = {};
      scatter_whole(executor, {&plain, given.value, given.name}, v);
    } else if (std::ranges::count(cofactors, i) > 0) {
      load_given(executor, given, judge == nullptr ? none : judge->wholes());
    } else {
      load_zeros(executor, given);
    }
  }
  executor.run(Direction::forward);
  const ValueId y = plan.tensors[plan.steps[0].outputs[0].tensor].value;
  return std::move(gather_blocks(executor, {y})[y]);
}

}  // namespace

std::vector<Check> test_inputs(Executor& executor, const Judge* judge) {
  const Plan& plan = executor.plan();
  World& world = executor.world();
  const bool undefined = judge != nullptr && any_result_overflows(*judge);
  std::vector<Check> checks;
  for (int input = 0; input < std::ssize(plan.source->inputs); ++input) {
    if (!plan.tensors[input].differentiable) continue;
    std::optional<Test> test;
    std::string orders;  // empty, or a mark and then the inputs that multiply this one
    world.together([&] {
      if (judge == nullptr) return;
      test.emplace(*judge, input, undefined);
      if (test->is_undefined()) return;
      const reference::Meaning* meaning = plan.source->chain ? nullptr : judge->meaning(0);
      const auto cofactors = meaning == nullptr ? std::nullopt : meaning->cofactors(input);
      if (!cofactors) return test->use_derivative();
      orders = "+" + to_bytes(*cofactors);
    });
    world.broadcast(orders);
    if (!orders.empty()) {
      const std::vector<int> cofactors = from_bytes<int>(orders.substr(1));
      const Array none;
      BlockList jv =
          forward_along(executor, judge, input, test ? test->direction() : none, cofactors);
      world.together([&] {
        if (test) test->use_forward(cofactors, std::move(jv));
      });
    }
    if (test) checks.push_back(test->result());
  }
  return checks;
}

}  // namespace distop
