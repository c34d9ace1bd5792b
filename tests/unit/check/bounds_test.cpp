// Rounding passes, and a fault beside it does not.
#include "check/adjoint_sums.hpp"
#include "support.hpp"

namespace distop {
namespace {

TEST(Verdicts, LongSumsAreRoundingAndNoFault) {
  for (const char* fill : {"\"normal\"", "\"uniform\"", "0.1", "\"index\""}) {
    const Planned matmul(fmt::format(
        R"({{"op": "matmul", "inputs": {{"a": {{"shape": [3, 20000], "partition": [1, 2], "fill": {0}}},
        "b": {{"shape": [20000, 3], "fill": {0}}}}}}})",
        fill));
    EXPECT_EQ(failures(matmul.run()), "") << fill;
  }
}

TEST(Verdicts, ALibraryMaySumTwoMillionTermsInOneChain) {
  for (const char* fill : {"\"uniform\"", "0.3"}) {
    const Planned dot(fmt::format(
        R"({{"op": "matmul", "backward": false, "inputs": {{"a": {{"shape": [2097152], "fill": {0}}},
        "b": {{"shape": [2097152], "fill": {0}}}}}}})",
        fill));
    EXPECT_EQ(failures(dot.run()), "") << fill;
  }
}

TEST(Verdicts, ALostRankShowsInALongSumThatManyShare) {
  const Planned dot(R"({"op": "matmul", "backward": false, "outputs": {"y": {"partition": []}},
      "inputs": {"a": {"shape": [1048576], "partition": [32], "fill": 0.3}, "b": {"shape": [1048576], "fill": 0.3}}})");
  RunOptions options;
  EXPECT_EQ(failures(dot.run(options)), "");
  options.fault = FaultKind::drop;
  EXPECT_EQ(failures(dot.run(options)), "allclose y");
}

TEST(Verdicts, NoSumIsSoLongThatHalfOfItMayBeLost) {
  using reference::DataPattern;
  reference::Precision precision = reference::Precision::of(DType::bfloat16);
  precision.accumulation = reference::Accumulation::truncated;
  for (const DataPattern texture :
       {DataPattern::regular, DataPattern::varied, DataPattern::signed_noise})
    EXPECT_LE(precision.drift(1e12, texture), 0.25);
}

TEST(Verdicts, WideBoundsHideNeitherANaNNorALostBlockOfWholeNumbers) {
  for (const auto& [dtype, fault] :
       {std::pair{"float16", FaultKind::nan}, {"float32", FaultKind::drop}}) {
    const Planned sum(fmt::format(
        R"({{"op": "sum", "dtype": "{}", "backward": false, "outputs": {{"y": {{"partition": []}}}},
        "inputs": {{"x": {{"shape": [60000], "partition": [256], "fill": 1}}}}}})",
        dtype));
    RunOptions options;
    EXPECT_EQ(failures(sum.run(options)), "");
    options.fault = fault;
    EXPECT_EQ(failures(sum.run(options)), "allclose y");
  }
}

TEST(Verdicts, TheAdjointTestAllowsForADriftOfTheForwardPassAndNoMore) {
  const Planned relu(R"({"op": "relu", "inputs": {"x": {"shape": [10000]}}})");
  const Array v = whole_of(relu.plan, givens_of(relu.plan)[0]);
  const auto passes = [&](double loss) {
    // The identity, with dy = v. Each element's bound covers a loss of 1%.
    reference::Estimate jv{.value = v, .bound = {}, .drift = 0.01};
    for (double& value : jv.value.values) {
      jv.bound.push_back(jv.drift * std::abs(value));
      value *= 1 - loss;
    }
    AdjointSums sides;
    sides.add_gradient(v, v, {v, {}}, DType::float32);
    sides.add_output(jv, v, true);
    return sides.check(relu.plan, 0, false).passed;
  };
  EXPECT_TRUE(passes(0.01));
  EXPECT_FALSE(passes(0.02));
}

TEST(Verdicts, ANaNOnEitherSideFailsTheAdjointTestWhateverTheScale) {
  for (const double scale : {0.0, 1.0, double{NAN}})
    EXPECT_FALSE(adjoint_check("x", NAN, scale, 1, {}).passed) << scale;
}

TEST(Verdicts, TheAdjointTestSumsBeyondTheRangeOfFloat64) {
  const Planned sum(R"({"op": "sum", "dtype": "float64", "outputs": {"y": {"fill": 1e306}},
                        "inputs": {"x": {"shape": [3000, 6], "fill": 0}}})");
  EXPECT_EQ(failures(sum.run()), "");
}

}  // namespace
}  // namespace distop
