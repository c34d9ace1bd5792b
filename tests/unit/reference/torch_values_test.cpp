// The reference against values that PyTorch computed (scripts/make_torch_values.py).
#include <numeric>
#include <set>

#include "check/expected/step_reference.hpp"
#include "core/files.hpp"
#include "reference/ops/registry.hpp"
#include "scenario/read.hpp"
#include "support.hpp"

namespace distop {
namespace {

using reference::Query;
using Arrays =
    std::vector<Array>;  // a tensor: one array, or if it is rank-wise one for each holder

Arrays arrays_of(const Json& json) {
  const Json list = json.is_array() ? json : Json::array({json});
  Arrays arrays;
  for (const Json& one : list)
    arrays.push_back({Node(one["shape"], "").dims(0), one["values"].get<std::vector<double>>()});
  return arrays;
}

void expect_near(const Arrays& got, const Arrays& want) {
  ASSERT_EQ(got.size(), want.size());
  for (std::size_t a = 0; a < want.size(); ++a) {
    ASSERT_EQ(got[a].shape, want[a].shape);
    for (Index i = 0; i < want[a].size(); ++i)
      EXPECT_NEAR(got[a].values[i], want[a].values[i], 1e-11 * (1 + std::abs(want[a].values[i])));
  }
}

double inner_product(const Arrays& a, const Arrays& b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i)
    sum = std::inner_product(a[i].values.begin(), a[i].values.end(), b[i].values.begin(), sum);
  return sum;
}

reference::Reader reader_of(const Arrays& arrays) {
  const auto read = [&arrays](const reference::Patch& patch, double* values) {
    const Array& array = arrays[patch.array];
    copy_shared(whole_box(array.shape), array.values.data(), patch.box, values);
  };
  return {read, [] { return true; }};
}

// One of PyTorch's results, with the reference of its op.
struct Sample {
  explicit Sample(const Json& entry) : dy(arrays_of(entry["dy"])) {
    for (const Json& input : entry["inputs"]) inputs.push_back(arrays_of(input));
    const OpInfo& info = read_op(Node(entry["op"], ""));
    params = read_params(info, Node(entry["params"], ""));
    reference::Problem problem{params, {}};
    for (const Arrays& input : inputs) problem.inputs.push_back(input[0].shape);
    if (!entry.contains("scenario")) {
      op = reference::make_reference(info.name, problem);
      return;
    }
    planned.emplace(to_text(entry["scenario"]));
    op = reference::make_reference(info.name, problem_of(planned->plan, planned->plan.steps[0]));
  }

  // Puts a result together from tiles of up to `most` elements, whose pieces are as small.
  Arrays evaluate(Query::Kind kind, int index, Index most, std::optional<int> along = {}) const {
    Query query{.kind = kind, .index = index, .precision = {}, .inputs = {}};
    for (const Arrays& input : inputs) query.inputs.push_back(reader_of(input));
    if (kind == Query::Kind::gradient) query.output_gradients = {reader_of(dy)};
    if (along) {
      query.directions.resize(inputs.size());
      query.directions[*along] = reader_of(inputs[*along]);
    }
    const auto evaluator = op->evaluator(query, {.most = most / 2});
    Arrays result;
    for (const Dims& shape : op->form_of(query).shapes) {
      Array whole = Array::zeros(shape);
      const Tiles tiles = Tiles::slabs(whole_box(shape), most);
      for (Index n = 0; n < tiles.size(); ++n) {
        const Array tile = evaluator->evaluate({std::ssize(result), tiles[n]}, {}).value;
        copy_shared(tiles[n], tile.values.data(), whole_box(shape), whole.values.data());
      }
      result.push_back(whole);
    }
    return result;
  }

  Params params;
  std::optional<Planned> planned;  // of an op whose result depends on the ranks
  std::vector<Arrays> inputs;
  Arrays dy;
  std::unique_ptr<reference::ReferenceOp> op;
};

Json torch_values() { return parse_json(read_file(TEST_DATA "/torch_values.json", largest_file)); }

TEST(Reference, HasValuesFromPyTorchForEveryOp) {
  std::set<std::string> names;
  for (const Json& entry : torch_values()) names.insert(entry["op"].get<std::string>());
  for (const OpInfo& op : all_ops())
    EXPECT_TRUE(names.contains(op.name))
        << op.name << " needs a case in scripts/make_torch_values.py";
}

TEST(Reference, AgreesWithPyTorchOnOutputsGradientsAndDerivativesWholeAndTileByTile) {
  for (const Json& entry : torch_values()) {
    SCOPED_TRACE(to_text(entry["op"]) + to_text(entry["params"]));
    const Sample sample(entry);
    for (const Index most : {default_tile, Index{2}}) {
      for (int i = 0; i < std::ssize(entry["outputs"]); ++i)
        expect_near(sample.evaluate(Query::Kind::output, i, most), arrays_of(entry["outputs"][i]));
      for (int i = 0; i < std::ssize(sample.inputs); ++i) {
        if (entry["gradients"][i].is_null()) continue;
        const Arrays want = arrays_of(entry["gradients"][i]);
        expect_near(sample.evaluate(Query::Kind::gradient, i, most), want);
        const Arrays jv = sample.evaluate(Query::Kind::derivative, 0, most, i);
        EXPECT_NEAR(inner_product(jv, sample.dy), inner_product(want, sample.inputs[i]), 1e-9);
      }
    }
  }
}

}  // namespace
}  // namespace distop
