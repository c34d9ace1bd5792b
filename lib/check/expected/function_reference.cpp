#include "check/expected/function_reference.hpp"

#include "check/expected/operands.hpp"
#include "check/expected/step_reference.hpp"

namespace distop {
namespace {

using reference::Estimate;
using reference::Query;

class FunctionOp final : public reference::ReferenceOp {
 public:
  FunctionOp(const Plan& plan, const FunctionOfCase& function)
      : ReferenceOp(problem_of(plan, plan.steps[0]), forms_of_outputs(plan, plan.steps[0])),
        function_(function) {}

  std::unique_ptr<reference::Evaluator> evaluator(
      Query query, const reference::Resources& /*resources*/) const override {
    switch (query.kind) {
      case Query::Kind::output: return reference::evaluator_of(function_.results[query.index]);
      case Query::Kind::gradient:
        return reference::evaluator_of(function_.results[outputs().size() + query.index]);
      case Query::Kind::derivative: return reference::evaluator_of(derivative(query));
    }
    DISTOP_UNREACHABLE();
  }

 private:
  Estimate derivative(const Query& query) const {
    int input = 0;
    while (!query.directions[input]) ++input;
    const Array direction =
        read_patch(query.directions[input], {0, whole_box(inputs()[input].shapes[0])});
    std::optional<std::vector<Array>> exact = function_.derivative(input, direction);
    if (!exact) return by_differences(input, direction, query.index);
    Array& slope = (*exact)[query.index];
    const Index size = slope.size();
    return {std::move(slope), std::vector<double>(size)};
  }

  // For a backward pass that is written by hand. The two steps lie far apart, so the difference of
  // their slopes bounds the truncation, and also the noise of a function that uses float32 inside.
  Estimate by_differences(int input, const Array& direction, int output) const {
    double size = 0;
    for (const double value : function_.given.inputs[input].values)
      size = std::max(size, std::abs(value));
    const double coarse = 0x1p-12 * (size > 0 ? size : 1);
    const double fine = coarse / 64;
    std::vector<Sample> samples;
    for (const double distance : {-coarse, -fine, fine, coarse}) {
      Array& moved = samples.emplace_back(function_.given).inputs[input];
      for (Index i = 0; i < moved.size(); ++i) moved.values[i] += distance * direction.values[i];
    }
    const std::vector<std::optional<SampleResults>> runs = function_.run(samples);
    const Array& still = function_.results[output].value;
    Estimate slope{still, std::vector<double>(still.size())};
    for (Index i = 0; i < still.size(); ++i) {
      const auto at = [&](int n) { return runs[n] ? (*runs[n])[output].values[i] : NAN; };
      slope.value.values[i] = (at(2) - at(1)) / (2 * fine);
      const double coarse_slope = (at(3) - at(0)) / (2 * coarse);
      const double bend = std::abs(at(2) - 2 * still.values[i] + at(1)) / fine;
      const double unseen = 2 * format_of(DType::float32).unit * std::abs(still.values[i]) / coarse;
      slope.bound[i] = 2 * std::abs(coarse_slope - slope.value.values[i]) + bend + unseen;
    }
    return slope;
  }

  const FunctionOfCase& function_;
};

}  // namespace

std::unique_ptr<reference::ReferenceOp> function_reference(const Plan& plan,
                                                           const FunctionOfCase& function) {
  return std::make_unique<FunctionOp>(plan, function);
}

}  // namespace distop
