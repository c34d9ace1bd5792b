// Whole cases on one process.
#include <fmt/core.h>
#include <malloc.h>

#include "check/adjoint.hpp"
#include "check/adjoint_sums.hpp"
#include "ops/registry.hpp"
#include "support.hpp"

namespace distop {
namespace {

TEST(Runs, FuzzedCasesPassAndSendWhatTheirPlansSay) {
  for (Index number = 0; number < 300; ++number) {
    const std::string json = fuzzed_case(2, number);
    const Planned planned(json);
    const Verdict verdict = planned.run();
    ASSERT_EQ(failures(verdict), "") << json;
    ASSERT_EQ(verdict.sent[0], planned.forward()) << json;
    ASSERT_EQ(verdict.sent[1], planned.backward()) << json;
  }
}

TEST(Runs, TheBackendReferenceAgrees) {
  RunOptions options;
  options.judge.reference = ReferenceKind::backend;
  for (Index number = 0; number < 100; ++number) {
    ASSERT_EQ(failures(Planned(fuzzed_case(3, number)).run(options)), "") << fuzzed_case(3, number);
  }
}

TEST(Runs, EveryPairOfPlacementsReshards) {
  for (const Dims& mesh : {Dims{2}, Dims{3}, Dims{2, 2}, Dims{2, 3}}) {
    const Words kinds = {"\"S0\"", "\"S1\"", "\"R\"", "\"P\""};
    // Fewer rows than ranks, as many, and a remainder.
    for (const Dims& shape :
         {Dims{volume(mesh) - 1, 1}, Dims{volume(mesh), volume(mesh)}, Dims{7, 5}}) {
      for_each_index(Dims::filled(2 * mesh.size(), 4), [&](const Dims& choice) {
        std::array<Words, 2> placements;
        for (int i = 0; i < choice.size(); ++i)
          placements[i / mesh.size()].push_back(kinds[choice[i]]);
        const std::string json = fmt::format(
            R"({{"op": "repartition", "mesh": {}, "inputs": {{"x": {{"shape": {}, "placements": [{}]}}}}, "outputs": {{"y": {{"placements": [{}]}}}}}})",
            to_text(mesh), to_text(shape), join(placements[0]), join(placements[1]));
        EXPECT_EQ(failures(Planned(json).run()), "") << json;
      });
    }
  }
}

TEST(Runs, APartialScalarReachesTheReplicasOfALargerMesh) {
  const Planned sum(
      R"({"op": "sum", "inputs": {"x": {"shape": [6], "partition": [3]}}, "outputs": {"y": {"mesh": [3, 2], "placements": ["P", "R"]}}})");
  const Planned alike(
      R"({"op": "sum", "inputs": {"x": {"shape": [1, 6], "partition": [1, 3]}}, "outputs": {"y": {"mesh": [2, 3], "placements": ["R", "P"]}}})");
  EXPECT_EQ(failures(sum.run()) + failures(alike.run()), "");
}

TEST(Runs, AConvolutionInSlicesOfItsBatchAddsUpTheirWeightGradients) {
  // Two threads take six of these samples at a time, and the last slice has one.
  const Planned conv(R"({"op": "conv", "params": {"out_channels": 8, "kernel_size": 3},
                         "inputs": {"x": {"shape": [13, 8, 40, 40], "partition": [1, 1, 1, 1]}}})");
  EXPECT_EQ(failures(conv.run()), "");
}

TEST(Runs, AHundredStepsGiveTheSameBitsAndTakeNoMoreMemory) {
  const Planned conv(
      R"({"op": "conv", "params": {"out_channels": 3, "kernel_size": 3, "padding": 2, "padding_mode": "circular"},
      "mesh": [2, 3], "inputs": {"x": {"shape": [1, 4, 8, 7], "placements": ["S1", "S2"]}}, "outputs": {"y": {"placements": ["R", "R"]}}})");
  World world;
  Executor executor(conv.plan, cpu(), world);
  for (const Given& given : givens_of(conv.plan))
    fill_blocks(executor, given.value, given.placed(conv.plan), given.source(conv.plan));
  const auto step = [&] {
    executor.run(Direction::forward);
    executor.run(Direction::backward);
    std::string bits;
    for (const auto& [value, blocks] : gather_blocks(executor, Judge::wanted_values(conv.plan))) {
      for (const Array& block : blocks) bits += to_bytes(block.values);
    }
    return stable_hash(bits);
  };
  const std::uint64_t first = step();
  // The allocator's own caches fill during the first steps.
  for (int i = 0; i < 20; ++i) ASSERT_EQ(step(), first);
  const std::size_t bytes = mallinfo2().uordblks;
  for (int i = 0; i < 100; ++i) ASSERT_EQ(step(), first);
  EXPECT_LE(mallinfo2().uordblks, bytes + 1024);
}

TEST(Runs, ReplicasAgreeToTheBitHoweverTheirBlocksLieInMemory) {
  const Planned mean(
      R"({"dtype": "float64", "mesh": [2, 2], "inputs": {"x": {"shape": [3, 40], "partition": [1, 1]}},
      "tensors": {"h": {"placements": ["R", "S1"]}},
      "steps": [{"op": "tanh", "in": ["x"], "out": ["h"]}, {"op": "mean", "in": ["h"], "out": ["y"]}]})");
  RunOptions options;
  BlockList y;
  options.observe = [&](const Snapshot& snapshot) {
    y = snapshot.name == "y" ? *snapshot.blocks : y;
  };
  mean.run(options);
  EXPECT_EQ(y.at(0).values, y.at(2).values);
  EXPECT_EQ(y.at(1).values, y.at(3).values);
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

TEST(Plans, KnowTheLongestSumOfOneRankInEachPass) {
  const Planned conv(
      R"({"op": "conv", "params": {"out_channels": 14, "kernel_size": [3, 1], "groups": 2},
      "inputs": {"x": {"shape": [3, 10, 13, 4]}}, "work": {"partition": [1, 1, 2, 2, 1]}})");
  const Step& step = conv.plan.steps[0];
  EXPECT_EQ(step.outputs[0].longest_sum, 3 * 3);     // input channels and taps
  EXPECT_EQ(step.inputs[0].longest_sum, 7 * 3);      // output channels and taps
  EXPECT_EQ(step.inputs[1].longest_sum, 3 * 6 * 4);  // samples and positions
}

TEST(Verdicts, NoSumIsSoLongThatHalfOfItMayBeLost) {
  using reference::DataPattern;
  reference::Precision precision = reference::Precision::of(DType::bfloat16);
  precision.accumulation = reference::Accumulation::truncated;
  for (const DataPattern texture : {DataPattern::regular, DataPattern::varied, DataPattern::signed_noise})
    EXPECT_LE(precision.drift(1e12, texture), 0.25);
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
    sides.add_gradient(v, v, {v, {}});
    sides.add_output(jv, v, true);
    return sides.check(relu.plan, 0, false).passed;
  };
  EXPECT_TRUE(passes(0.01));
  EXPECT_FALSE(passes(0.02));
}

TEST(Verdicts, EachFaultIsCaughtWhereverItChangesAResult) {
  for (const FaultKind kind :
       {FaultKind::drop, FaultKind::shift, FaultKind::overwrite, FaultKind::nan}) {
    Index changed = 0;
    for (Index number = 0; number < 60; ++number) {
      const Planned planned(fuzzed_case(4, number));
      std::string bits;
      RunOptions options;
      options.observe = [&](const Snapshot& snapshot) {
        for (const Array& block : *snapshot.blocks) bits += to_bytes(block.values);
      };
      planned.run(options);
      const std::string sound = std::exchange(bits, "");
      options.fault = kind;
      const Verdict verdict = planned.run(options);
      if (!verdict.skipped.empty() || bits == sound) continue;
      ++changed;
      EXPECT_NE(failures(verdict), "")
          << fault_names[static_cast<int>(kind)] << " in " << fuzzed_case(4, number);
    }
    EXPECT_GT(changed, 10);
  }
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

TEST(Runs, AnAverageThatFitsFloat16DoesNotOverflowOnTheWay) {
  for (
      const char* json :
      {R"({"op": "all_reduce", "dtype": "float16", "params": {"reduce": "avg"}, "inputs": {"x": {"local_shape": [2], "partition": [4], "fill": 30000}}})",
       R"x({"op": "repartition", "dtype": "float16", "mesh": [4], "inputs": {"x": {"shape": [2], "placements": ["P(avg)"], "fill": 30000}}})x"}) {
    RunOptions options;
    double y = 0;
    options.observe = [&](const Snapshot& snapshot) {
      y = snapshot.name == "y" ? snapshot.blocks->back().values[0] : y;
    };
    EXPECT_EQ(failures(Planned(json).run(options)), "");
    EXPECT_EQ(y, 30000);
  }
}

// Runs a case, lets `spoil` change the gathered blocks, and judges them.
Verdict judged_after(const Planned& planned, const std::function<void(Judge::Held&)>& spoil) {
  World world;
  Executor executor(planned.plan, cpu(), world);
  WholeTensors wholes;
  for (const Given& given : givens_of(planned.plan))
    scatter_whole(executor, given, wholes[given.value] = whole_of(planned.plan, given));
  executor.run(Direction::forward);
  executor.run(Direction::backward);
  Judge::Held held = gather_blocks(executor, Judge::wanted_values(planned.plan));
  spoil(held);
  Judge judge(planned.plan, cpu(), {}, wholes);
  judge.judge(held);
  Verdict verdict;
  verdict.checks = judge.checks();
  for (const Check& check : test_inputs(executor, &judge)) verdict.checks.push_back(check);
  return verdict;
}

TEST(Verdicts, AMissingGradientFailsTheAdjointTestOfALarge16BitCase) {
  const Planned linear(R"({"op": "linear", "params": {"out_features": 4}, "dtype": "bfloat16",
                           "inputs": {"x": {"shape": [20000, 4], "partition": [2, 1]}}})");
  for (const std::string name : {"x", "w", "b"}) {
    const Verdict verdict = judged_after(linear, [&](Judge::Held& held) {
      for (Array& block : held.at(linear.tensor(name).gradient)) block = Array::zeros(block.shape);
    });
    EXPECT_EQ(failures(verdict), fmt::format("allclose d{0}; adjoint {0}", name));
  }
}

TEST(Verdicts, OneWrongElementOfTheLastReplicaIsLocated) {
  const Planned gelu(
      R"({"op": "gelu", "mesh": [2, 2], "inputs": {"x": {"shape": [100, 100], "placements": ["R", "S1"]}}})");
  for (const double error : {1e-4, double{NAN}}) {
    const Check check = judged_after(gelu, [&](Judge::Held& held) {
                          held.at(gelu.tensor("y").value)[3].values[7 * 50 + 2] += error;
                        }).checks[0];
    EXPECT_EQ(check.mismatches, 1);
    EXPECT_EQ(check.elements, 20000);
    EXPECT_EQ(check.worst.value().rank, 3);
    EXPECT_EQ(check.region, (Box{{7, 52}, {1, 1}}));
  }
}

TEST(Verdicts, ANaNOnEitherSideFailsTheAdjointTestWhateverTheScale) {
  for (const double scale : {0.0, 1.0, double{NAN}})
    EXPECT_FALSE(adjoint_check("x", NAN, scale, 1, {}).passed) << scale;
}

TEST(Verdicts, ASumThatMayOverflowExcusesNoOtherElement) {
  const Planned sum(R"({"op": "sum", "params": {"axis": 1}, "dtype": "float16", "backward": false,
      "inputs": {"x": {"shape": [9, 200], "partition": [1, 2], "fill": "index"}},
      "outputs": {"y": {"partition": [1]}}})");
  const auto with_nan_at = [&](Index i) {
    return failures(judged_after(
        sum, [&](Judge::Held& held) { held.at(sum.tensor("y").value)[0].values[i] = NAN; }));
  };
  EXPECT_EQ(with_nan_at(8), "");
  EXPECT_EQ(with_nan_at(0), "allclose y");
}

TEST(Verdicts, TheAdjointTestSeesAGradientWhoseSquaresUnderflow) {
  const Planned relu(R"({"op": "relu", "dtype": "float64", "outputs": {"y": {"fill": 1e-200}},
                         "inputs": {"x": {"shape": [50], "partition": [2]}}})");
  EXPECT_EQ(failures(relu.run()), "");
  const Verdict verdict = judged_after(relu, [&](Judge::Held& held) {
    for (Array& block : held.at(relu.tensor("x").gradient)) block = Array::zeros(block.shape);
  });
  EXPECT_EQ(failures(verdict), "allclose dx; adjoint x");
}

TEST(Verdicts, TheAdjointTestSumsBeyondTheRangeOfFloat64) {
  const Planned sum(R"({"op": "sum", "dtype": "float64", "outputs": {"y": {"fill": 1e306}},
                        "inputs": {"x": {"shape": [3000, 6], "fill": 0}}})");
  EXPECT_EQ(failures(sum.run()), "");
}

TEST(Fills, SummandsDifferHaveMixedSignsAndAddUpExactlyInTheDtype) {
  for (const DType dtype : {DType::float64, DType::float32, DType::float16, DType::bfloat16}) {
    const FillGenerator source({}, dtype, 0, "x");
    Layout layout = replicated(Mesh({5}), {200});
    layout.partial = {0};
    std::vector<double> totals(200);
    source.make(0, 200, totals.data());
    std::vector<double> sums(200);
    Index opposed = 0;
    for (const Index summand : {3, 0, 4, 2, 1}) {
      std::vector<double> values = totals;
      source.split(layout, summand, 0, 200, values.data());
      for (int i = 0; i < 200; ++i) {
        sums[i] = rounded_to(dtype, sums[i] + values[i]);
        opposed += values[i] * totals[i] < 0 ? 1 : 0;
      }
    }
    EXPECT_EQ(sums, totals) << name_of(dtype);
    EXPECT_GT(opposed, 300) << name_of(dtype);
  }
}

// Stored scenarios must keep their data in every release.
TEST(Fills, ASeedAndANameAlwaysGiveTheSameValues) {
  std::vector<double> values(5);
  FillGenerator({FillKind::wide_integer, 0, {}}, DType::int32, 0, "x").make(0, 5, values.data());
  EXPECT_EQ(values, (std::vector<double>{-112, 375, 25, -568, -385}));
}

TEST(Fills, AnyStretchOfNormalDataIsTheSameAndHasUnitVariance) {
  const FillGenerator source({}, DType::float64, 7, "x");
  std::vector<double> all(40000);
  source.make(0, std::ssize(all), all.data());
  std::vector<double> stretch(9);
  source.make(1001, 9, stretch.data());
  EXPECT_TRUE(std::equal(stretch.begin(), stretch.end(), all.begin() + 1001));
  double squares = 0;
  for (const double value : all) squares += value * value / 40000;
  EXPECT_NEAR(squares, 1, 0.03);
}

}  // namespace
}  // namespace distop
