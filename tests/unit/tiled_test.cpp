// Judging in tiles, against judging the gathered tensors.
#include "check/tiled.hpp"

#include <fmt/core.h>

#include <set>

#include "kernels/compute.hpp"
#include "ops/registry.hpp"
#include "support.hpp"

namespace distop {
namespace {

RunOptions in_place(Index most, RunOptions options = {}) {
  options.tile = most;
  return options;
}

// What was compared, and where it was wrong.
Words findings(const Verdict& verdict) {
  Words lines;
  for (const Check& check : verdict.checks) {
    if (check.kind != Check::Kind::allclose) continue;
    lines.push_back(fmt::format("{} ({}): {} of {} in {}", check.tensor, check.subject,
                                check.mismatches, check.elements, to_text(check.region)));
  }
  std::ranges::sort(lines);
  return lines;
}

TEST(Tiles, CoverTheirBoxOnce) {
  const Box box{{2, 0, 5}, {3, 4, 5}};
  for (const Tiles& tiles : {Tiles(box, {2, 3, 2}), Tiles::slabs(box, 11), Tiles::slabs(box, 0)}) {
    std::vector<int> counts(60);
    for (Index n = 0; n < tiles.size(); ++n) {
      ASSERT_TRUE(box.contains(tiles[n]));
      for_each_shared_run(tiles[n], box, [&](Index, Index in_box, Index count) {
        for (Index i = 0; i < count; ++i) ++counts[in_box + i];
      });
    }
    EXPECT_EQ(counts, std::vector<int>(60, 1));
  }
}

TEST(Tiles, SoundCasesOfEveryKindPassWithAllTheirElementsCompared) {
  std::set<std::string> ops;
  for (Index number = 0; number < 300; ++number) {
    const Planned planned(fuzzed_case(5, number));
    // The time grows with the square of the number of tiles.
    Index tile = 4 << number % 4;
    for (const Tensor& tensor : planned.plan.tensors)
      tile = std::max(tile, volume(tensor.layout->shape) / 32);
    const Verdict tiled = planned.run(in_place(tile));
    ASSERT_EQ(failures(tiled), "") << fuzzed_case(5, number);
    ASSERT_EQ(findings(tiled), findings(planned.run())) << fuzzed_case(5, number);
    if (tiled.in_place) ops.insert(planned.source.chain ? "" : planned.source.steps[0].op->name);
  }
  EXPECT_GT(ops.size(), 35U);
}

TEST(Tiles, AFaultIsFoundInTheSameElements) {
  for (const FaultKind kind :
       {FaultKind::drop, FaultKind::shift, FaultKind::overwrite, FaultKind::nan}) {
    RunOptions options;
    options.fault = kind;
    Index failed = 0;
    for (Index number = 0; number < 60; ++number) {
      const Planned planned(fuzzed_case(6, number));
      const Verdict tiled = planned.run(in_place(16, options));
      ASSERT_EQ(findings(tiled), findings(planned.run(options))) << fuzzed_case(6, number);
      failed += tiled.in_place && !failures(tiled).empty() ? 1 : 0;
    }
    EXPECT_GT(failed, 8);
  }
}

TEST(Tiles, TheBackendMultipliesPiecesOfEveryProduct) {
  RunOptions options = in_place(32);
  options.judge.reference = ReferenceKind::backend;
  for (const char* op : {"conv", "conv_transpose", "linear", "matmul"}) {
    for (Index number = 0; number < 20; ++number) {
      const std::string json = fuzzed_case(7, number, op);
      const Verdict verdict = Planned(json).run(options);
      ASSERT_EQ(failures(verdict), "") << json;
      ASSERT_EQ(verdict.reference, "backend") << json;
    }
  }
}

// Runs a case, lets `spoil` change its blocks, and judges them in tiles.
Verdict judged_after(const Planned& planned, const std::function<void(const Storage&)>& spoil) {
  World world;
  Executor executor(planned.plan, cpu(), world);
  WholeTensors wholes;
  for (const Given& given : givens_of(planned.plan)) {
    wholes[given.value] = whole_of(planned.plan, given);
    load_given(executor, given, wholes);
  }
  executor.run(Direction::forward);
  executor.run(Direction::backward);
  spoil(executor.storage());
  Verdict verdict;
  judge_in_tiles(executor, {}, 4096, wholes, verdict);
  return verdict;
}

std::string failures_without_gradient(const Planned& planned, const std::string& name) {
  return failures(judged_after(planned, [&](const Storage& storage) {
    for (const LocalBlock& block : storage.blocks(planned.tensor(name).gradient))
      fill(cpu(), block.view, 0);
  }));
}

TEST(Tiles, AMissingGradientFailsTheAdjointTestOfALarge16BitCase) {
  const Planned linear(R"({"op": "linear", "params": {"out_features": 4}, "dtype": "bfloat16",
                           "inputs": {"x": {"shape": [20000, 4], "partition": [2, 1]}}})");
  for (const std::string name : {"x", "w", "b"})
    EXPECT_EQ(failures_without_gradient(linear, name),
              fmt::format("allclose d{0}; adjoint {0}", name));
}

TEST(Tiles, InAChainTheAdjointTestNamesTheTensorWhoseGradientIsWrong) {
  const Planned chain(R"({"inputs": {"x": {"shape": [3000, 4], "partition": [3, 1]}}, "steps": [
      {"op": "tanh", "in": ["x"], "out": ["h"]}, {"op": "softmax", "in": ["h"], "out": ["y"]}]})");
  EXPECT_EQ(failures_without_gradient(chain, "x"), "allclose dx; adjoint x");
  // dx was made from the right dh, so it no longer follows from the one that the ranks hold.
  EXPECT_EQ(failures_without_gradient(chain, "h"),
            "allclose dh; allclose dx; adjoint x; adjoint h");
}

TEST(Tiles, OneWrongElementOfTheLastReplicaIsLocated) {
  const Planned gelu(
      R"({"op": "gelu", "mesh": [2, 2], "inputs": {"x": {"shape": [100, 100], "placements": ["R", "S1"]}}})");
  for (const double error : {1e-4, double{NAN}}) {
    const Check check = judged_after(gelu, [&](const Storage& storage) {
                          const View& block = storage.blocks(gelu.tensor("y").value)[3].view;
                          block.store(7 * 50 + 2, block.load(7 * 50 + 2) + error);
                        }).checks[0];
    EXPECT_EQ(check.mismatches, 1);
    EXPECT_EQ(check.elements, 20000);
    EXPECT_EQ(check.worst.value().rank, 3);
    EXPECT_EQ(check.region, (Box{{7, 52}, {1, 1}}));
  }
}

TEST(Tiles, AnInputThatIsReadFromItsBlocksMustStillBeWhatWasGiven) {
  const Planned relu(
      R"({"op": "relu", "inputs": {"x": {"shape": [10], "partition": [2], "fill": "rank"}}})");
  EXPECT_EQ(failures(judged_after(relu,
                                  [&](const Storage& storage) {
                                    for (const char* name : {"x", "y"})
                                      storage.blocks(relu.tensor(name).value)[1].view.store(0, 7);
                                  })),
            "allclose x");
}

TEST(Tiles, TheNeutralSummandsOfAMaximumExcuseNoNaN) {
  const Planned chain(R"x({"mesh": [2], "tensors": {"h": {"placements": ["P(max)"]}},
      "inputs": {"x": {"shape": [1, 1, 20], "placements": ["R"]}, "w": {"shape": [1, 1, 3]}},
      "steps": [{"op": "tanh", "in": ["x"], "out": ["h"]},
                {"op": "conv", "params": {"padding": 1, "bias": false}, "in": ["h", "w"], "out": ["y"]}]})x");
  EXPECT_EQ(failures(judged_after(chain,
                                  [&](const Storage& storage) {
                                    storage.blocks(chain.tensor("y").value)[0].view.store(0, NAN);
                                  })),
            "allclose y");
}

TEST(Tiles, AGradientThatSpreadsAlongATreeSharesNoMemoryWithItsSource) {
  const Planned chain(R"({"mesh": [300], "inputs": {"x": {"shape": [600], "placements": ["R"]}},
      "tensors": {"h": {"placements": ["S0"]}}, "steps": [
      {"op": "repartition", "in": ["x"], "out": ["h"]}, {"op": "tanh", "in": ["h"], "out": ["y"]}]})");
  EXPECT_EQ(failures(chain.run(in_place(512))), "");
}

}  // namespace
}  // namespace distop
