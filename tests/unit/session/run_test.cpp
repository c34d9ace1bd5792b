// Whole cases on one process, gathered and in place.
#include <set>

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

struct Shown {
  double value;
  double unit;  // of its dtype's rounding
};

// A lost term that is tiny may still turn a rounding, and either neighbour is then right.
bool is_same_or_a_neighbour(Shown a, Shown b) {
  if (a.value == b.value || (std::isnan(a.value) && std::isnan(b.value))) return true;
  return std::abs(a.value - b.value) <= 2 * a.unit * std::min(std::abs(a.value), std::abs(b.value));
}

TEST(Verdicts, EachFaultIsCaughtWhereverItChangesAResult) {
  for (const FaultKind kind :
       {FaultKind::drop, FaultKind::shift, FaultKind::overwrite, FaultKind::nan}) {
    Index changed = 0;
    for (Index number = 0; number < 90; ++number) {
      const Planned planned(fuzzed_case(4, number));
      std::vector<Shown> shown;
      RunOptions options;
      options.observe = [&](const Snapshot& snapshot) {
        for (const Array& block : *snapshot.blocks) {
          for (const double value : block.values)
            shown.push_back({value, format_of(snapshot.dtype).unit});
        }
      };
      planned.run(options);
      const std::vector<Shown> sound = std::exchange(shown, {});
      options.fault = kind;
      const Verdict verdict = planned.run(options);
      if (!verdict.skipped.empty() || std::ranges::equal(shown, sound, is_same_or_a_neighbour))
        continue;
      ++changed;
      EXPECT_NE(failures(verdict), "")
          << fault_names[static_cast<int>(kind)] << " in " << fuzzed_case(4, number);
    }
    EXPECT_GT(changed, 10);
  }
}

RunOptions in_tiles(Index most, RunOptions options = {}) {
  options.tile = most;
  return options;
}

// Which checks were made, and where it was wrong.
Words findings(const Verdict& verdict) {
  Words lines;
  for (const Check& check : verdict.checks) {
    lines.push_back(fmt::format("{} {} ({}): {} of {} in {}", name_of(check.kind), check.tensor,
                                check.aspect, check.mismatches, check.elements,
                                to_text(check.region)));
  }
  return lines;
}

TEST(Tiles, SoundCasesOfEveryKindPassWithAllTheirElementsCompared) {
  std::set<std::string> ops;
  for (Index number = 0; number < 300; ++number) {
    const Planned planned(fuzzed_case(5, number));
    // The time grows with the square of the number of tiles.
    Index tile = 4 << number % 4;
    for (const Tensor& tensor : planned.plan.tensors)
      tile = std::max(tile, volume(tensor.layout->shape) / 32);
    const Verdict tiled = planned.run(in_tiles(tile));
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
      const Verdict tiled = planned.run(in_tiles(16, options));
      ASSERT_EQ(findings(tiled), findings(planned.run(options))) << fuzzed_case(6, number);
      failed += tiled.in_place && !failures(tiled).empty() ? 1 : 0;
    }
    EXPECT_GT(failed, 8);
  }
}

TEST(Tiles, TheBackendMultipliesPiecesOfEveryProduct) {
  RunOptions options = in_tiles(32);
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

TEST(Tiles, AGradientThatSpreadsAlongATreeSharesNoMemoryWithItsSource) {
  const Planned chain(R"({"mesh": [300], "inputs": {"x": {"shape": [600], "placements": ["R"]}},
      "tensors": {"h": {"placements": ["S0"]}}, "steps": [
      {"op": "repartition", "in": ["x"], "out": ["h"]}, {"op": "tanh", "in": ["h"], "out": ["y"]}]})");
  EXPECT_EQ(failures(chain.run(in_tiles(512))), "");
}

}  // namespace
}  // namespace distop
