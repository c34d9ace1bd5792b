// Cuts against literal tables, and properties of blocks and moves.
#include <random>

#include "support.hpp"

namespace distop {
namespace {

TEST(Cuts, BalancedGivesTheFirstPartsOneMore) {
  EXPECT_EQ(Planned(reshard(R"("shape": [10], "partition": [4])")).blocks("x"),
            line({{0, 3}, {3, 6}, {6, 8}, {8, 10}}));
}

TEST(Cuts, ChunksRunOut) {
  EXPECT_EQ(Planned(reshard(R"("shape": [5], "mesh": [4], "placements": ["S0"])")).blocks("x"),
            line({{0, 2}, {2, 4}, {4, 5}, {5, 5}}));
}

TEST(Cuts, TheFirstListedAxisCutsFirst) {
  EXPECT_EQ(
      Planned(reshard(R"("shape": [7], "mesh": [2, 2], "dims_mapping": [[1, 0]])")).blocks("x"),
      line({{0, 2}, {4, 6}, {2, 4}, {6, 7}}));
}

TEST(Blocks, RunsFromAnyElementFollowRepeatsAndWraps) {
  std::mt19937 random(1);
  const auto below = [&](Index n) { return static_cast<Index>(random() % n); };
  for (int trial = 0; trial < 2000; ++trial) {
    Layout layout = replicated(Mesh(), {1 + below(6), 1 + below(6), 1 + below(12)});
    std::array<std::vector<Index>, 3> held;
    for (int d = 0; d < 3; ++d) {
      const Index extent = layout.shape[d];
      std::vector<Pattern> runs{{0, extent}};
      if (below(3) > 0) {
        runs.clear();
        const Index first = below(extent);
        for (Index i = 0; i < extent; ++i) {
          if (i == 0 || below(2) == 0) runs.push_back({(first + i) % extent, 1});
        }
      }
      for (const Pattern& run : runs) {
        for (Index i = 0; i < run.length; ++i) held[d].push_back(run.start + i);
      }
      layout.cuts[d].spans[0] = Span(runs);
    }
    std::vector<Index> want;
    for_each_index(layout.local_shape(0), [&](const Dims& i) {
      want.push_back(ravel({held[0][i[0]], held[1][i[1]], held[2][i[2]]}, layout.shape));
    });
    const Index start = below(std::ssize(want));
    const Index stop = start + below(std::ssize(want) - start + 1);
    std::vector<Index> got;
    const auto visit = [&](Index in_block, Index in_tensor, Index count) {
      EXPECT_EQ(in_block, start + std::ssize(got));
      for (Index i = 0; i < count; ++i) got.push_back(in_tensor + i);
    };
    layout.held_at(0).for_each_run(whole_box(layout.shape), {start, stop}, visit);
    ASSERT_EQ(got, std::vector(want.begin() + start, want.begin() + stop)) << trial;
  }
}

TEST(Moves, SendersAndReceiversAgreeOnEveryTransfer) {
  for (Index number = 0; number < 150; ++number) {
    const Planned planned(fuzzed_case(1, number));
    for (const Stage& stage : number % 2 == 0 ? planned.plan.forward : planned.plan.backward) {
      const auto* moving = std::get_if<MoveStage>(&stage.action);
      if (moving == nullptr) continue;
      std::map<std::pair<Index, Index>, std::vector<Transfer>> sent;
      auto received = sent;
      for (Index at = 0; at < moving->move.from().mesh.size(); ++at) {
        moving->move.for_each_outgoing(at, [&](const Transfer& t) {
          sent[{t.from_rank, t.to_rank}].push_back(t);
        });
      }
      for (Index at = 0; at < moving->move.to().mesh.size(); ++at) {
        moving->move.for_each_incoming(at, [&](const Transfer& t) {
          received[{t.from_rank, t.to_rank}].push_back(t);
        });
      }
      ASSERT_TRUE(sent == received) << stage.why << " in " << fuzzed_case(1, number);
    }
  }
}

}  // namespace
}  // namespace distop
