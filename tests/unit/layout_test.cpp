// Layouts, plans and traffic against literal tables, with no data.
#include <fmt/core.h>

#include <random>

#include "plan/cost_model.hpp"
#include "support.hpp"

namespace distop {
namespace {

std::vector<Box> line(std::initializer_list<Range> ranges) {
  std::vector<Box> boxes;
  for (const Range range : ranges) boxes.emplace_back().push_back(range);
  return boxes;
}

std::string reshard(const std::string& x, const std::string& y = "") {
  return fmt::format(
      R"({{"op": "repartition", "inputs": {{"x": {{{}}}}}, "outputs": {{"y": {{{}}}}}}})", x, y);
}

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
    Layout layout = replicated(Mesh(), {1 + below(6), 1 + below(6), 1 + below(6)});
    std::array<std::vector<Index>, 3> held;
    for (int d = 0; d < 3; ++d) {
      const Index extent = layout.shape[d];
      Span& span = layout.cuts[d].spans[0];
      if (below(3) > 0) span = {below(extent), 1 + below(extent), 1 + below(2), below(4)};
      for (Index i = 0; i < span.held(); ++i)
        held[d].push_back((span.start + i / span.length * span.period + i % span.length) % extent);
    }
    std::vector<Index> want;
    for_each_index(layout.block(0).shape, [&](const Dims& i) {
      want.push_back(ravel({held[0][i[0]], held[1][i[1]], held[2][i[2]]}, layout.shape));
    });
    const Index start = below(std::ssize(want));
    const Index stop = start + below(std::ssize(want) - start + 1);
    std::vector<Index> got;
    for_each_run(layout, 0, {start, stop}, [&](Index in_block, Index in_tensor, Index count) {
      EXPECT_EQ(in_block, start + std::ssize(got));
      for (Index i = 0; i < count; ++i) got.push_back(in_tensor + i);
    });
    ASSERT_EQ(got, std::vector(want.begin() + start, want.begin() + stop)) << trial;
  }
}

TEST(Halos, FollowFromEachRanksOutputs) {
  const Planned conv(
      R"({"op": "conv", "params": {"out_channels": 1, "kernel_size": 3, "stride": 2, "padding": 2, "bias": false},
                         "inputs": {"x": {"shape": [1, 1, 11], "partition": [1, 1, 3]}, "w": {"requires_grad": false}}})");
  const Tensor& x = conv.tensor("x");
  std::vector<Range> needs;
  for (const Index rank : {0, 1, 2})
    needs.push_back(halo_at(*x.layout, x.reach.value(), rank).needs.range(2));
  EXPECT_EQ(needs, (std::vector<Range>{{-2, 5}, {4, 9}, {8, 13}}));
  EXPECT_EQ(conv.forward(), (Traffic{2, 8}));
  EXPECT_EQ(conv.backward(), (Traffic{2, 8}));
}

TEST(Halos, CornersComeStraightFromTheirOwners) {
  const Planned halo(
      R"({"op": "halo_exchange", "params": {"halo": 1}, "inputs": {"x": {"shape": [8, 8], "partition": [2, 2]}}})");
  EXPECT_EQ(halo.forward(), (Traffic{12, 4 * (4 + 4 + 1) * 4}));
}

TEST(Traffic, AnIdentityAndReplicasToBlocksSendNothing) {
  EXPECT_EQ(Planned(reshard(R"("shape": [9, 9], "partition": [2, 3])", R"("partition": [2, 3])"))
                .forward(),
            Traffic{});
  EXPECT_EQ(Planned(reshard(R"("shape": [9, 9], "mesh": [6], "placements": ["R"])",
                            R"("partition": [2, 3])"))
                .forward(),
            Traffic{});
}

TEST(Traffic, FullyReplicatedWorkSendsNothingInEitherDirection) {
  const Planned linear(
      R"({"op": "linear", "params": {"out_features": 3}, "mesh": [4], "inputs": {"x": {"shape": [2, 5], "placements": ["R"]}}})");
  EXPECT_EQ(linear.forward() += linear.backward(), Traffic{});
}

TEST(Traffic, ReplicasShareTheLoad) {
  const Planned spread(reshard(R"("shape": [8], "mesh": [2], "placements": ["R"])",
                               R"("partition": [4], "ranks": {"start": 2})"));
  for (const Index holder : {0, 1}) {
    Index sends = 0;
    std::get<MoveStage>(spread.plan.forward[0].action)
        .move.for_each_outgoing(holder, [&](const Transfer&) { ++sends; });
    EXPECT_EQ(sends, 2);
  }
}

TEST(Traffic, AnAllReduceSendsTwiceTheTensorPerOtherRankInFewMessages) {
  for (const Index ranks : {2, 3, 16, 17, 100, 1021}) {
    const Traffic sent =
        Planned(
            fmt::format(
                R"({{"op": "all_reduce", "inputs": {{"x": {{"local_shape": [50], "partition": [{}]}}}}}})",
                ranks))
            .forward();
    EXPECT_EQ(sent.bytes, 2 * (ranks - 1) * 200) << ranks;
    EXPECT_LE(sent.messages, 2 * ranks + 2 * 16 * 15) << ranks;
  }
}

TEST(Traffic, OnlyStatisticsTravelInANormalisation) {
  for (const char* op : {"softmax", "layer_norm"}) {
    const Planned norm(fmt::format(
        R"({{"op": "{}", "inputs": {{"x": {{"shape": [4, 1000], "partition": [1, 2]}}}}}})", op));
    EXPECT_LE(norm.forward().bytes, 2 * 2 * 4 * 8) << op;
  }
}

TEST(Inference, TheEarlierInputWinsAConflictAndAReducedLoopLeavesSummands) {
  const Planned matmul(R"({"op": "matmul", "mesh": [2, 3], "inputs": {
      "a": {"shape": [4, 6], "placements": ["S1", "R"]}, "b": {"shape": [6, 9], "placements": ["S1", "S1"]}}})");
  const Layout& y = *matmul.tensor("y").layout;
  EXPECT_EQ(y.partial, Dims{0});
  EXPECT_EQ(y.cuts[1].axes, Dims{1});
  EXPECT_EQ(matmul.tensor("b").in_op->cuts[0].axes, Dims{0});
}

TEST(Inference, AnOutputsLayoutFlowsBackThroughAChain) {
  const Planned chain(
      R"({"mesh": [2], "inputs": {"x": {"shape": [4, 6]}}, "outputs": {"y": {"placements": ["S0"]}}, "steps": [
      {"op": "permute", "params": {"perm": [1, 0]}, "in": ["x"], "out": ["t"]}, {"op": "relu", "in": ["t"], "out": ["y"]}]})");
  EXPECT_EQ(chain.tensor("x").layout->cuts[1].axes, Dims{0});
  EXPECT_EQ(chain.forward(), Traffic{});
}

TEST(Inference, ACutOfChannelsDealsOutWholeGroups) {
  const Planned conv(R"({"op": "conv", "params": {"out_channels": 9, "kernel_size": 1, "groups": 3},
                         "inputs": {"x": {"shape": [1, 6, 2], "partition": [1, 2, 1]}}})");
  EXPECT_EQ(conv.blocks("b"), line({{0, 6}, {6, 9}}));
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
