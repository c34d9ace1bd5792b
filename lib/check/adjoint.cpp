#include "check/adjoint.hpp"

#include "kernels/compute.hpp"

namespace distop {
namespace {

using reference::Estimate;

// Sums with compensation, so that a long float64 product is as good as its terms.
struct InnerProduct {
  double sum = 0;
  double lost = 0;
  double a_squares = 0;
  double b_squares = 0;

  void add(const Array& a, const Array& b) {
    for (Index i = 0; i < a.size(); ++i) {
      const double term = a.values[i] * b.values[i] - lost;
      const double next = sum + term;
      lost = (next - sum) - term;
      sum = next;
      a_squares += a.values[i] * a.values[i];
      b_squares += b.values[i] * b.values[i];
    }
  }
  double scale() const { return std::sqrt(a_squares) * std::sqrt(b_squares); }
};

// How far errors within `bounds` can move an inner product with `weights`. Against weights of
// random sign they mostly cancel.
double effect_of(const std::vector<double>& bounds, const Array& weights, bool random_signs) {
  double sum = 0;
  double squares = 0;
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    const double term = weights.values[i] == 0 ? 0 : bounds[i] * std::abs(weights.values[i]);
    sum += term;
    squares += term * term;
  }
  return random_signs && squares > 0 ? std::min(sum, 8 * std::sqrt(squares)) : sum;
}

bool overflows(const Estimate& estimate, DType dtype) {
  const double largest = format_of(dtype).largest;
  for (Index i = 0; i < estimate.value.size(); ++i) {
    if (!(std::abs(estimate.value.values[i]) + estimate.bound_at(i) <= largest)) return true;
  }
  return estimate.may_not_be_finite;
}

bool any_result_overflows(const Judge& judge) {
  for (const Tensor& tensor : judge.plan().tensors) {
    for (const Estimate* result : {judge.wanted(tensor.value), judge.wanted(tensor.gradient)}) {
      if (result != nullptr && overflows(*result, judge.plan().source->dtype)) return true;
    }
  }
  return false;
}

// Half noise, half the true gradient. Noise alone is nearly orthogonal to a large dx, and the test
// would then pass with dx missing.
Array direction_for(const Tensor& tensor, const Judge& judge) {
  const Case& source = *judge.plan().source;
  const Array& gradient = judge.wanted(tensor.gradient)->value;
  Array v = Array::zeros(gradient.shape);
  Source({}, DType::float64, source.seed, "direction of " + tensor.name)
      .make(0, v.size(), v.values.data());
  double squares = 0;
  for (const double value : gradient.values) squares += value * value;
  const double factor = std::sqrt(static_cast<double>(v.size()) / squares);
  for (Index i = 0; std::isnormal(factor) && i < v.size(); ++i)
    v.values[i] += factor * gradient.values[i];
  round_to(source.dtype, v.values.data(), v.size());
  return v;
}

class Test {
 public:
  Test(const Judge& judge, int input, bool undefined)
      : judge_(judge),
        plan_(judge.plan()),
        input_(input),
        v_(direction_for(plan_.tensors[input], judge)),
        undefined_(undefined) {
    const Tensor& tensor = plan_.tensors[input];
    if (undefined_) return;
    backward_.add(v_, judge.whole(tensor.gradient));
    allowance_ = effect_of(judge.wanted(tensor.gradient)->bound, v_, false);
  }

  const Array& direction() const { return v_; }
  bool is_undefined() const { return undefined_; }

  // J v as the distributed forward pass gave it.
  void use_forward(const std::vector<int>& cofactors, BlockList blocks) {
    const Step& step = plan_.steps[0];
    const Tensor& y = plan_.tensors[step.outputs[0].tensor];
    reference::Arrays operands(step.inputs.size());
    operands[input_] = &v_;
    for (const int other : cofactors) operands[other] = judge_.inputs_of(0)[other];
    const reference::Precision precision = judge_.precision(0, step.outputs[0]);
    const Placed placed(plan_, y.value, y.rankwise());
    Array moved = Array::zeros(placed.whole_shape());
    for (const Combined& block : combine(placed.layout(), std::move(blocks), plan_.source->dtype)) {
      placed.copy_into(moved, block.position, block.values.values);
    }
    // Only the reference can tell an overflow from a fault.
    if (!std::ranges::all_of(moved.values, [](double value) { return std::isfinite(value); })) {
      undefined_ =
          overflows(judge_.model(0).forward(operands, {precision})[0], plan_.source->dtype);
    }
    Estimate jv = judge_.model(0).with_bounds(std::move(moved), operands, precision);
    if (const std::optional<Array> offset = judge_.model(0).offset()) {
      for (Index i = 0; i < jv.value.size(); ++i) {
        jv.value.values[i] -= rounded_to(plan_.source->dtype, offset->values[i]);
      }
    }
    add_output(y, jv);
    // The summands of an average or a logsumexp give back their total only up to rounding.
    for (const Tensor& tensor : plan_.tensors) {
      if (tensor.layout->summands() == 1 || tensor.layout->reduce == Reduce::sum) continue;
      const auto summands = static_cast<double>(tensor.layout->summands());
      allowance_ += 16 * (1 + std::log2(summands)) * precision.storage *
                    std::max(forward_.scale(), backward_.scale());
    }
  }

  // J v from the reference, step by step. An error in a gradient between two steps reaches <v, dx>
  // weighted by that tensor's own derivative.
  void use_derivative() {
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
        if (tensor.incoming != no_value) add_output(tensor, results[i]);
        if (const Estimate* gradient = judge_.wanted(tensor.gradient)) {
          allowance_ += effect_of(gradient->bound, results[i].value, false) +
                        effect_of(results[i].bound, gradient->value, false);
        }
        slopes[step.outputs[i].tensor] = std::move(results[i]);
      }
    }
    // In float64 the derivative rounds as much as the gradient does.
    if (plan_.source->dtype == DType::float64) allowance_ *= 2;
  }

  Check result() const {
    const std::string& name = plan_.tensors[input_].name;
    Check check = undefined_ ? undefined_adjoint(name)
                             : adjoint_check(name, forward_.sum - backward_.sum,
                                             std::max(forward_.scale(), backward_.scale()),
                                             allowance_, plan_.source->tolerance);
    check.step = first_use(plan_, input_);
    check.elements = undefined_ ? 0 : v_.size();
    return check;
  }

 private:
  void add_output(const Tensor& y, const Estimate& jv) {
    const Array& dy = judge_.whole(y.incoming);
    forward_.add(jv.value, dy);
    allowance_ += effect_of(jv.bound, dy, y.fill.kind == FillKind::normal);
  }

  const Judge& judge_;
  const Plan& plan_;
  int input_;
  Array v_;
  InnerProduct forward_;
  InnerProduct backward_;
  double allowance_ = 0;
  bool undefined_;
};

// Runs the forward pass with v in the input's place. The other inputs are zero, unless they
// multiply it.
BlockList forward_along(Executor& executor, const Judge* judge, int input, const Array& v,
                        const std::vector<int>& cofactors) {
  const Plan& plan = executor.plan();
  const std::vector<Given> givens = givens_of(plan);
  for (int i = 0; i < std::ssize(plan.source->inputs); ++i) {
    const Given& given = givens[i];
    const bool stays = std::ranges::count(cofactors, i) > 0;
    if (i == input || (stays && !Source::can_make(given.tensor->fill))) {
      // A fill that is known to be whole numbers would be split as such, and v is none.
      Tensor plain = *given.tensor;
      if (i == input) plain.fill = {};
      scatter_whole(executor, {&plain, given.value, given.name},
                    i == input || judge == nullptr ? v : judge->whole(given.value));
      continue;
    }
    const Source source =
        stays ? given.source(plan) : Source({FillKind::number, 0, {}}, plan.source->dtype, 0, "");
    executor.world().together(
        [&] { fill_blocks(executor, given.value, given.placed(plan), source); });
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
      const auto cofactors = plan.source->chain ? std::nullopt : judge->model(0).cofactors(input);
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
