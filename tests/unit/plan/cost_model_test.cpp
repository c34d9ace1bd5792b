// The cost model against sums by hand, and each rank's load against its transfers.
#include "plan/cost_model.hpp"

#include <map>
#include <set>

#include "scenario/partitions.hpp"
#include "support.hpp"

namespace distop {
namespace {

// Only bytes on the wire take time, a second each.
constexpr Rates wire_only{.latency = 0, .bandwidth = 1, .flops = 1e30, .memory_bandwidth = 1e30};

double forward_seconds(const std::string& json, const Rates& rates) {
  return costs_of(Planned(json).plan, rates).whole.forward.seconds;
}

TEST(CostModel, AMoveLastsAsLongAsItsBusiestRank) {
  const std::string cut = R"("shape": [80], "partition": [8])";
  const std::string whole = R"("shape": [80], "partition": [1])";
  EXPECT_DOUBLE_EQ(forward_seconds(reshard(cut, whole), wire_only), 7 * 10 * 4);
  EXPECT_DOUBLE_EQ(forward_seconds(reshard(whole, cut), wire_only), 7 * 10 * 4);
  // One rank of eight gives all that it has to its neighbour.
  const std::string lopsided = cut + R"(, "sizes": [[20, 0, 10, 10, 10, 10, 10, 10]])";
  EXPECT_DOUBLE_EQ(forward_seconds(reshard(cut, lopsided), wire_only), 10 * 4);
  const Rates latency_only{
      .latency = 1, .bandwidth = 1e30, .flops = 1e30, .memory_bandwidth = 1e30};
  EXPECT_DOUBLE_EQ(forward_seconds(reshard(whole, cut), latency_only), 7);
}

TEST(CostModel, RanksThatDoNotMeetWorkSideBySide) {
  const auto two_products = [](int second_rank) {
    return fmt::format(R"({{"inputs": {{"p": {{"shape": [4, 4], "partition": [1, 1]}},
                            "q": {{"shape": [4, 4], "partition": [1, 1], "ranks": [{}]}}}},
         "steps": [{{"op": "matmul", "in": ["p", "p"]}}, {{"op": "matmul", "in": ["q", "q"]}}]}})",
                       second_rank);
  };
  const Rates arithmetic_only{
      .latency = 0, .bandwidth = 1e30, .flops = 1, .memory_bandwidth = 1e30};
  EXPECT_DOUBLE_EQ(forward_seconds(two_products(0), arithmetic_only), 2 * 128);
  EXPECT_DOUBLE_EQ(forward_seconds(two_products(1), arithmetic_only), 128);
}

TEST(CostModel, ThePeakCountsHalosAndThePaddedCopy) {
  const auto peak = [](const char* mode) {
    const Planned conv(fmt::format(
        R"({{"op": "conv", "backward": false, "inputs": {{"x": {{"shape": [1, 1, 20], "partition": [1, 1, 2]}}}},
             "params": {{"out_channels": 1, "kernel_size": 5, "padding": 2, "bias": false, "padding_mode": "{}"}}}})",
        mode));
    return costs_of(conv.plan).whole.peak_bytes / 4;
  };
  EXPECT_EQ(peak("zeros"), 12 + 5 + 10);  // x within its halo, w and y
  EXPECT_EQ(peak("replicate"), 12 + 5 + 10 + 14);
}

TEST(CostModel, AStepsMemoryIsThatOfItsOwnValues) {
  const Planned chain(
      R"({"inputs": {"x": {"shape": [10, 10], "partition": [2, 1]}}, "backward": false,
      "steps": [{"op": "relu"}, {"op": "sum", "params": {"axis": 1}}, {"op": "relu"}]})");
  const Costs costs = costs_of(chain.plan);
  EXPECT_EQ(costs.by_step[0].peak_bytes, 4 * (50 + 50));
  EXPECT_EQ(costs.by_step[2].peak_bytes, 4 * (5 + 5));
  EXPECT_GE(costs.whole.peak_bytes, 4 * (50 + 50 + 5 + 5));
}

void expect_loads_of_transfers(const Move& move) {
  std::map<Index, Traffic> sent;
  std::map<Index, Traffic> received;
  std::set<std::pair<Index, Index>> pairs;
  const Loads loads = move.loads(1);
  for (Index position = 0; position < move.to().mesh.size(); ++position) {
    double own = 0;
    move.for_each_incoming(position, [&](const Transfer& transfer) {
      const auto bytes = static_cast<double>(transfer.elements());
      own += transfer.from_rank == transfer.to_rank ? bytes : 0;
      if (transfer.from_rank == transfer.to_rank) return;
      const Traffic traffic{pairs.emplace(transfer.from_rank, transfer.to_rank).second ? 1 : 0,
                            bytes};
      sent[transfer.from_rank] += traffic;
      received[transfer.to_rank] += traffic;
    });
    EXPECT_EQ(loads.own_bytes[position], own);
    EXPECT_EQ(loads.received[position], received[move.to().mesh.rank_at(position)]);
  }
  const bool is_exact = move.from().replicas() == 1 || move.from().mesh == move.to().mesh;
  for (Index position = 0; is_exact && position < move.from().mesh.size(); ++position)
    EXPECT_EQ(loads.sent[position], sent[move.from().mesh.rank_at(position)]);
}

TEST(Loads, AreThoseOfTheTransfers) {
  std::vector<std::string> cases{reshard(R"("shape": [3], "mesh": [37], "placements": ["P"])",
                                         R"("mesh": [37], "placements": ["R"])")};
  for (Index number = 0; number < 300; ++number) cases.push_back(fuzzed_case(2, number));
  for (const std::string& json : cases) {
    SCOPED_TRACE(json);
    const Planned planned(json);
    for_each_stage(planned.plan, [](const Stage& stage, Index) {
      if (const auto* moving = std::get_if<MoveStage>(&stage.action))
        expect_loads_of_transfers(moving->move);
    });
  }
}

TEST(Loads, ReplicasShareTheSendingToAnotherMesh) {
  const LayoutPtr two = share(replicated(Mesh({2}), {5}));
  const LayoutPtr eight = share(replicated(Mesh({8}), {5}));
  EXPECT_EQ(Move(two, eight).loads(1).sent, std::vector(2, Traffic{3, 15}));
  // Down a tree, rank 0 serves ranks 1 to 3, and rank 1 serves 4 to 7.
  const Loads down = Move(two, eight, {.axis = 0, .step = 4}).loads(1);
  EXPECT_EQ(down.received[7], (Traffic{1, 5}));
  EXPECT_EQ(down.sent, (std::vector<Traffic>{{3, 15}, {4, 20}}));
}

TEST(Partitions, AreAllThatLeaveNoBlockEmpty) {
  EXPECT_EQ(partitions_of({2, 1, 6}, 6), (std::vector<Dims>{{2, 1, 3}, {1, 1, 6}}));
  EXPECT_EQ(partitions_of({4, 4}, 4), (std::vector<Dims>{{4, 1}, {2, 2}, {1, 4}}));
  EXPECT_TRUE(partitions_of({4, 4}, 5).empty());
  EXPECT_TRUE(partitions_of({}, 2).empty());
}

}  // namespace
}  // namespace distop
