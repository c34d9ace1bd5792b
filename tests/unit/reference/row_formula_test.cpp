#include "reference/engine/row_formula.hpp"
#include "support.hpp"

namespace distop {
namespace {

reference::Reader constant(double value) {
  const auto read = [value](const reference::Patch& patch, double* values) {
    std::fill_n(values, volume(patch.box.shape), value);
  };
  return {read, [] { return true; }};
}

// dx at x = 3 of the outputs x and x^2, from the gradients 10 and 100.
double gradient_of_two_outputs(bool second_has_gradient) {
  using reference::Inputs;
  using reference::Numbers;
  using reference::Row;
  const auto backward = [](int, const Inputs& inputs, const Inputs& dy, Row&) {
    return Numbers{dy[0][0] + dy[1][0] * 2 * inputs[0][0]};
  };
  const reference::RowFormula::Tensor x = reference::RowFormula::like({1});
  reference::RowFormula formula{
      .inputs = {x}, .outputs = {x, x}, .forward = {}, .backward = backward};
  formula.outputs[1].has_gradient = second_has_gradient;
  const Params params;
  const auto op = reference::make_reference({params, {{1}}}, formula);
  const reference::Query query{.kind = reference::Query::Kind::gradient,
                               .index = 0,
                               .precision = {},
                               .inputs = {constant(3)},
                               .output_gradients = {constant(10), constant(100)}};
  return op->evaluator(query, {})->evaluate({0, whole_box({1})}, {}).value.values[0];
}

TEST(RowFormulas, TakeAGradientFromEveryOutputAndDropNone) {
  EXPECT_EQ(gradient_of_two_outputs(true), 610);
  EXPECT_THROW(gradient_of_two_outputs(false), InternalError);
}

}  // namespace
}  // namespace distop
