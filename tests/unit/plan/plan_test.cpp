// Plans and their traffic against literal tables, with no data.
#include "plan/builder.hpp"
#include "plan/halos.hpp"
#include "support.hpp"

namespace distop {
namespace {

TEST(Builder, AValuesLayoutStaysInPlaceWhileValuesAreAdded) {
  Planned planned(reshard(R"("shape": [4], "partition": [2])", R"("partition": [1])"));
  Builder builder(planned.plan);
  const LayoutPtr* first = &builder.layout_of(0);
  for (int i = 0; i < 1000; ++i) builder.value(builder.layout_of(0), DType::float32);
  EXPECT_EQ(&builder.layout_of(0), first);
}

TEST(Halos, FollowFromEachRanksOutputs) {
  const Planned conv(
      R"({"op": "conv", "params": {"out_channels": 1, "kernel_size": 3, "stride": 2, "padding": 2, "bias": false},
                         "inputs": {"x": {"shape": [1, 1, 11], "partition": [1, 1, 3]}, "w": {"requires_grad": false}}})");
  const Tensor& x = conv.tensor("x");
  std::vector<Range> needs;
  for (const Index rank : {0, 1, 2})
    needs.push_back(halo_at(*x.layout, *x.reach, rank).needs.box().range(2));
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

TEST(Plans, KnowTheLongestSumOfOneRankInEachPass) {
  const Planned conv(
      R"({"op": "conv", "params": {"out_channels": 14, "kernel_size": [3, 1], "groups": 2},
      "inputs": {"x": {"shape": [3, 10, 13, 4]}}, "work": {"partition": [1, 1, 2, 2, 1]}})");
  const Step& step = conv.plan.steps[0];
  EXPECT_EQ(step.outputs[0].longest_sum, 3 * 3);     // input channels and taps
  EXPECT_EQ(step.inputs[0].longest_sum, 7 * 3);      // output channels and taps
  EXPECT_EQ(step.inputs[1].longest_sum, 3 * 6 * 4);  // samples and positions
}

}  // namespace
}  // namespace distop
