// Blocks of several pieces: against literal tables and PyTorch, and in moves.
#include <numeric>
#include <random>

#include "core/files.hpp"
#include "scenario/json.hpp"
#include "support.hpp"

namespace distop {
namespace {

std::vector<Index> indices_of(const Span& span) {
  std::vector<Index> indices;
  span.for_each_range([&](Range range) {
    for (Index i = range.start; i < range.stop; ++i) indices.push_back(i);
  });
  return indices;
}

std::string blocks_of(const std::string& x) { return Planned(reshard(x)).blocks_text("x"); }

TEST(Splits, ZigzagPairsChunksFromBothEnds) {
  EXPECT_EQ(blocks_of(R"("shape": [14], "partition": [3], "split": "zigzag")"),
            "[0:3+12:14] [3:6+10:12] [6:10]");
  EXPECT_EQ(blocks_of(R"("shape": [2], "partition": [3], "split": "zigzag")"), "[0:1] [1:2] [2:2]");
}

TEST(Splits, CyclicDealsRunsAndTheLastMayBeShort) {
  EXPECT_EQ(
      blocks_of(R"x("shape": [9, 3], "partition": [2, 2], "split": ["cyclic(2)", "cyclic"])x"),
      "[0:2+4:6+8:9, 0:1+2:3] [0:2+4:6+8:9, 1:2] [2:4+6:8, 0:1+2:3] [2:4+6:8, 1:2]");
  EXPECT_EQ(blocks_of(R"("shape": [5], "partition": [1], "split": "cyclic")"), "[0:5]");
}

TEST(Splits, LaterAxesCutWhatAPartHoldsByChunk) {
  EXPECT_EQ(
      blocks_of(R"("shape": [10], "mesh": [2, 2], "dims_mapping": [[0, 1]], "split": "zigzag")"),
      "[0:3] [8:10] [3:6] [6:8]");
  EXPECT_EQ(
      blocks_of(R"("shape": [10], "mesh": [2, 2], "dims_mapping": [[0, 1]], "split": "cyclic")"),
      "[0:1+2:3+4:5] [6:7+8:9] [1:2+3:4+5:6] [7:8+9:10]");
}

TEST(Splits, StridedShardsAreThoseOfPyTorch) {
  Index compared = 0;
  for (const Json& entry : parse_json(read_file(TEST_DATA "/torch_shards.json", largest_file))) {
    for (Index length = 1; length <= std::ssize(entry["held"]); ++length) {
      const std::string x = fmt::format(R"("shape": [{}], "mesh": {}, "placements": {})", length,
                                        to_text(entry["mesh"]), to_text(entry["placements"]));
      const Planned planned(reshard(x));
      const Layout& layout = *planned.tensor("x").layout;
      Json held = Json::array();
      for (Index rank = 0; rank < layout.mesh.size(); ++rank)
        held.push_back(indices_of(layout.held_at(rank).span(0)));
      ASSERT_EQ(held, entry["held"][length - 1]) << x;
      ++compared;
    }
  }
  EXPECT_EQ(compared, 39 * 20);
}

const Words some_splits = {"balanced",  "chunk",     "zigzag",     "cyclic",
                           "cyclic(2)", "cyclic(5)", "strided(2)", "strided(3)"};

TEST(Splits, EveryPairIsMovedBetweenWithItsAdjoint) {
  const auto cut = [](const char* mesh, const char* axes, const std::string& split) {
    return fmt::format(
        R"("mesh": {}, "dims_mapping": [{}, -1], "split": "{}", "allow_empty": true)", mesh, axes,
        split);
  };
  for (const std::string& from : some_splits) {
    for (const std::string& to : some_splits) {
      // Fewer elements than ranks, a remainder, and enough for patterns to meet.
      for (const Index length : {2, 7, 61}) {
        const std::string x = fmt::format(R"("shape": [{}, 2], {})", length, cut("[3]", "0", from));
        const std::string json = reshard(x, cut("[2, 2]", length == 7 ? "[1, 0]" : "0", to));
        const Verdict verdict = Planned(json).run();
        ASSERT_EQ(failures(verdict), "") << json;
        ASSERT_EQ(std::ranges::count(verdict.checks, Check::Kind::adjoint, &Check::kind), 2);
      }
    }
  }
}

TEST(Splits, PiecesPairEachIndexWithItselfExactlyOnce) {
  std::mt19937 random(1);
  const auto below = [&](Index n) { return static_cast<Index>(random() % n); };
  for (int trial = 0; trial < 600; ++trial) {
    const Index extent = below(400);
    const auto draw_cut = [&] {
      const Mesh mesh({1 + below(4), 1 + below(2)});
      const auto kind = static_cast<Split::Kind>(below(5));
      const Split first{kind, kind < Split::cyclic ? 1 : 1 + below(9)};
      return cut_anew(extent, mesh, {0, 1}, {first, {Split::strided, 1 + below(3)}}, {});
    };
    const Cut from = draw_cut();
    const Cut to = draw_cut();
    const Pieces pieces = pieces_between(from, to);
    std::vector<int> arrivals(extent);
    for (std::size_t part = 0; part < to.spans.size(); ++part) {
      const std::vector<Index> wanted = indices_of(to.spans[part]);
      for (const auto& [partner, index] : pieces.incoming[part]) {
        const std::vector<Index> held = indices_of(from.spans[partner]);
        const Piece& piece = pieces.all[index];
        for_each_index({piece.repeats, piece.length}, [&](const Dims& at) {
          const Index sent = held.at(piece.from.offset + at[0] * piece.from.step + at[1]);
          EXPECT_EQ(sent, wanted.at(piece.to.offset + at[0] * piece.to.step + at[1]));
          ++arrivals[sent];
        });
      }
    }
    ASSERT_EQ(arrivals, std::vector(extent, 1)) << trial;
  }
}

// Neither is timed: a plan that listed the runs would not fit in memory.
TEST(Splits, RegularPiecesStayPatternsHoweverManyTheyAre) {
  for (const char* to : {"chunk", "zigzag", "cyclic(3)", "strided(3)"}) {
    const Planned planned(
        reshard(R"("shape": [1000000000000], "partition": [4], "split": "cyclic")",
                fmt::format(R"("partition": [4], "split": "{}")", to)));
    Index transfers = 0;
    const Move& move = std::get<MoveStage>(planned.plan.forward.at(0).action).move;
    move.for_each_incoming(1, [&](const Transfer&) { ++transfers; });
    EXPECT_LE(transfers, 12) << to;
    EXPECT_NEAR(planned.forward().bytes, to == std::string("cyclic(3)") ? 8e12 / 3 : 3e12, 100);
  }
}

TEST(Splits, MoreRepeatsThanAViewHasRoomForStillArrive) {
  const std::string x = R"x("shape": [4, 4, 4, 1, 1, 1, 4, 6], "split": "cyclic",
                           "partition": [2, 2, 2, 1, 1, 1, 2, 1])x";
  EXPECT_EQ(failures(Planned(reshard(x, R"("mesh": [1])")).run()), "");
}

TEST(Splits, OpsWhoseWorkCanStayMoveNothingAndKeepTheCut) {
  for (const char* op : {R"("op": "gelu")", R"("op": "softmax")", R"("op": "mul")",
                         R"("op": "layer_norm", "params": {"affine": false})",
                         R"("op": "pad", "params": {"padding": [[0, 0], [1, 1]]})",
                         R"("op": "sum", "params": {"axis": 1, "keep_dim": true})"}) {
    for (const std::string& split : some_splits) {
      const bool is_mul = std::string_view(op).ends_with(R"("mul")");
      const Planned planned(fmt::format(
          R"({{{}, "inputs": {{"{}": {{"shape": [17, 3], "partition": [3, 1], "split": "{}"}}}}}})",
          op, is_mul ? "a" : "x", split));
      EXPECT_EQ(planned.forward().bytes + planned.backward().bytes, 0) << op << split;
      EXPECT_EQ(planned.tensor("y").layout->cuts[0].spans,
                planned.plan.tensors[0].layout->cuts[0].spans);
    }
  }
}

TEST(Splits, ADimensionThatChangesItsLengthIsCutAnewByItsSplit) {
  const Planned pool(R"({"op": "max_pool", "params": {"kernel_size": 2},
      "inputs": {"x": {"shape": [1, 1, 16], "partition": [1, 1, 2], "split": "zigzag"}}})");
  EXPECT_EQ(pool.blocks_text("y"), "[0:1, 0:1, 0:2+6:8] [0:1, 0:1, 2:6]");
  EXPECT_EQ(failures(pool.run()), "");
}

TEST(Splits, AHaloExchangeGrowsEachPieceAndSendsOnlyHalos) {
  const Planned halo(R"({"op": "halo_exchange", "params": {"halo": [[1, 0]]},
      "inputs": {"x": {"shape": [16], "partition": [2], "split": "zigzag"}}})");
  EXPECT_EQ(halo.blocks_text("y"), "[-1:4+11:16] [3:12]");
  EXPECT_EQ(halo.forward(), (Traffic{2, 8}));
  EXPECT_EQ(failures(halo.run()), "");
}

TEST(Splits, AFaultInAPatternIsCaught) {
  const Planned planned(reshard(R"("shape": [24, 12], "partition": [2, 2], "split": "cyclic")",
                                R"("partition": [1, 3])"));
  for (const FaultKind kind : {FaultKind::drop, FaultKind::shift, FaultKind::nan}) {
    RunOptions options;
    options.fault = kind;
    EXPECT_TRUE(failures(planned.run(options)).starts_with("allclose y"));
  }
}

}  // namespace
}  // namespace distop
