// Single ops at their edges, and what the planner makes of a wrong description.
#include "support.hpp"

namespace distop {
namespace {

TEST(Runs, AConvolutionInSlicesOfItsBatchAddsUpTheirWeightGradients) {
  // Two threads take six of these samples at a time, and the last slice has one.
  const Planned conv(R"({"op": "conv", "params": {"out_channels": 8, "kernel_size": 3},
                         "inputs": {"x": {"shape": [13, 8, 40, 40], "partition": [1, 1, 1, 1]}}})");
  EXPECT_EQ(failures(conv.run()), "");
}

TEST(Runs, LogsumexpCopesWithLargeValuesMinusInfinityAndEmptyRanks) {
  for (const char* fill : {"0", "10000", "\"-inf\""}) {
    const Planned planned(fmt::format(
        R"({{"op": "logsumexp", "mesh": [4], "outputs": {{"y": {{"placements": ["R"]}}}},
        "inputs": {{"x": {{"shape": [2], "placements": ["S0"], "fill": {}}}}}}})",
        fill));
    RunOptions options;
    double y = NAN;
    options.observe = [&](const Snapshot& snapshot) {
      y = snapshot.name == "y" ? snapshot.blocks->back().values[0] : y;
    };
    EXPECT_EQ(failures(planned.run(options)), "") << fill;
    EXPECT_FLOAT_EQ(static_cast<float>(y),
                    static_cast<float>(planned.tensor("x").fill.number + std::log(2.0)));
  }
}

TEST(Runs, MaxPoolKeepsTheFirstOfTiesAndTheLastNaNInRowsOfAnyLength) {
  for (const char* fill : {"\"-inf\"", "\"nan\"", "\"integer\""}) {
    // Strides and reaches on both sides of the vectorised path's limits.
    for_each_index({3, 2}, [&](const Dims& choice) {
      const std::string json = fmt::format(
          R"({{"op": "max_pool", "params": {{"kernel_size": 3, "padding": 1, "stride": {}, "dilation": [1, {}]}},
          "inputs": {{"x": {{"shape": [1, 1, 4, 1100], "partition": [1, 1, 2, 2], "fill": {}}}}}}})",
          1 + choice[0], 31 + choice[1], fill);
      EXPECT_EQ(failures(Planned(json).run()), "") << json;
    });
  }
}

constexpr const char* cut_relu =
    R"({"op": "relu", "inputs": {"x": {"shape": [6], "partition": [2]}}})";

TEST(Descriptions, AKernelThatIsMissingIsNamedAsTheOpsMistake) {
  for (const auto pass : {&Op::forward, &Op::backward}) {
    OpInfo relu = *find_op("relu");
    relu.describe = [pass, plain = relu.describe](const OpRequest& request) {
      Op op = plain(request);
      (op.*pass).clear();
      return op;
    };
    EXPECT_THROW(Planned(cut_relu, relu), InternalError);
  }
}

}  // namespace
}  // namespace distop
