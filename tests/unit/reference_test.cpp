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

// One of PyTorch's results, with the reference of its op.
struct Sample {
  explicit Sample(const Json& entry)
      : op(read_op(Node(entry["op"], ""))),
        params(read_params(op, Node(entry["params"], ""))),
        dy(array_of(entry["dy"])) {
    std::vector<Dims> shapes;
    for (const Json& input : entry["inputs"]) {
      inputs.push_back(&arrays.emplace_back(array_of(input)));
      shapes.push_back(inputs.back()->shape);
    }
    meaning = reference::make_reference({op.name, params, shapes, {}, {}});
  }

  const OpInfo& op;
  Params params;
  Array dy;
  std::deque<Array> arrays;
  reference::Arrays inputs;
  std::unique_ptr<reference::ReferenceOp> meaning;
};

Json torch_values() { return parse_json(read_file(TEST_DATA "/torch_values.json", largest_file)); }

TEST(Reference, AgreesWithPyTorchOnOutputsGradientsAndDerivatives) {
  const Json entries = torch_values();
  ASSERT_GT(entries.size(), 50U);
  for (const Json& entry : entries) {
    SCOPED_TRACE(to_text(entry["op"]) + to_text(entry["params"]));
    const Sample sample(entry);
    const reference::Arrays& inputs = sample.inputs;
    const Array& dy = sample.dy;
    const auto model = reference::whole_model(*sample.meaning);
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

// Puts a result together from tiles of 2 elements, whose pieces are as small.
Array in_place(const Sample& sample, reference::Result::Kind kind, int index) {
  const auto reader_of = [](const Array& array) {
    return reference::Reader{[&array](const reference::Patch& patch, double* values) {
                               copy_shared(whole_box(array.shape), array.values.data(), patch.box,
                                           values);
                             },
                             [] { return true; }};
  };
  reference::Result result{kind, index, {}, {}, {}, reader_of(sample.dy)};
  for (const Array* input : sample.inputs) result.inputs.push_back(reader_of(*input));
  Array whole = Array::zeros(sample.meaning->form_of(result).shapes[0]);
  const auto evaluator = sample.meaning->evaluator(result, {.most = 1});
  const Tiles tiles = Tiles::slabs(whole_box(whole.shape), 2);
  for (Index n = 0; n < tiles.size(); ++n) {
    copy_shared(tiles[n], evaluator->evaluate({0, tiles[n]}, {}).value.values.data(),
                whole_box(whole.shape), whole.values.data());
  }
  return whole;
}

TEST(Reference, AgreesWithPyTorchTileByTile) {
  using Kind = reference::Result::Kind;
  for (const Json& entry : torch_values()) {
    SCOPED_TRACE(to_text(entry["op"]) + to_text(entry["params"]));
    const Sample sample(entry);
    for (int i = 0; i < std::ssize(entry["outputs"]); ++i)
      expect_near(in_place(sample, Kind::output, i), array_of(entry["outputs"][i]));
    for (int i = 0; i < std::ssize(sample.inputs); ++i) {
      if (!entry["gradients"][i].is_null())
        expect_near(in_place(sample, Kind::gradient, i), array_of(entry["gradients"][i]));
    }
  }
}

}  // namespace
}  // namespace distop
