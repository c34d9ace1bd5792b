// The reference against values that PyTorch computed (scripts/make_torch_values.py).
#include "core/files.hpp"
#include "scenario/read.hpp"
#include "support.hpp"

namespace distop {
namespace {

Array array_of(const Json& json) {
  return {Node(json["shape"], "").dims(0), json["values"].get<std::vector<double>>()};
}

void expect_near(const Array& got, const Array& want) {
  ASSERT_EQ(got.shape, want.shape);
  for (Index i = 0; i < want.size(); ++i)
    EXPECT_NEAR(got.values[i], want.values[i], 1e-11 * (1 + std::abs(want.values[i])));
}

TEST(Reference, AgreesWithPyTorchOnOutputsGradientsAndDerivatives) {
  const Json entries = parse_json(read_file(TEST_DATA "/torch_values.json", largest_file));
  ASSERT_GT(entries.size(), 50U);
  for (const Json& entry : entries) {
    SCOPED_TRACE(to_text(entry["op"]) + to_text(entry["params"]));
    const OpInfo& op = read_op(Node(entry["op"], ""));
    const Params params = read_params(op, Node(entry["params"], ""));
    std::deque<Array> arrays;
    reference::Arrays inputs;
    for (const Json& input : entry["inputs"])
      inputs.push_back(&arrays.emplace_back(array_of(input)));
    const Array dy = array_of(entry["dy"]);
    const auto model = reference::make_model({op.name, params, inputs, {}, {}});
    const auto outputs = model->forward(inputs, std::vector<reference::Precision>(3));
    for (std::size_t i = 0; i < entry["outputs"].size(); ++i)
      expect_near(outputs.at(i).value, array_of(entry["outputs"][i]));

    const auto gradients = model->backward(inputs, {&dy}, {inputs.size(), reference::Precision{}});
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (entry["gradients"][i].is_null()) continue;
      const Array want = array_of(entry["gradients"][i]);
      expect_near(gradients[i].value, want);
      reference::Arrays directions(inputs.size());
      directions[i] = inputs[i];
      const Array jv = model->derivative(inputs, directions)[0].value;
      EXPECT_NEAR(std::inner_product(jv.values.begin(), jv.values.end(), dy.values.begin(), 0.0),
                  std::inner_product(want.values.begin(), want.values.end(),
                                     inputs[i]->values.begin(), 0.0),
                  1e-9);
    }
  }
}

}  // namespace
}  // namespace distop
