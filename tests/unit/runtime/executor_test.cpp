#include <malloc.h>

#include "check/subject/in_place.hpp"
#include "support.hpp"

namespace distop {
namespace {

TEST(Runs, AHundredStepsGiveTheSameBitsAndTakeNoMoreMemory) {
  const Planned conv(
      R"({"op": "conv", "params": {"out_channels": 3, "kernel_size": 3, "padding": 2, "padding_mode": "circular"},
      "mesh": [2, 3], "inputs": {"x": {"shape": [1, 4, 8, 7], "placements": ["S1", "S2"]}}, "outputs": {"y": {"placements": ["R", "R"]}}})");
  World world;
  Executor executor(conv.plan, cpu_backend(), world);
  InPlaceSubject subject(executor);
  for (const NamedValue& given : givens_of(conv.plan)) give(subject, given, {});
  const auto step = [&] {
    executor.run(Direction::forward);
    executor.run(Direction::backward);
    std::string bits;
    for (const auto& [value, blocks] : gather_blocks(executor, values_to_show(conv.plan))) {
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

TEST(Storage, ABlockInAnothersMemoryStartsAsNan) {
  const Planned ring(R"({"op": "attention", "params": {"algorithm": "ring"},
      "inputs": {"q": {"shape": [1, 1, 8, 2], "partition": [1, 1, 4, 1]}}})");
  const World world;
  Storage storage(ring.plan, cpu_backend(), world);
  const std::vector<Range> lifetimes = lifetimes_of(ring.plan);
  const auto first_element = [&](ValueId value) {
    return reinterpret_cast<float*>(storage.blocks(value).at(0).view.data);
  };
  for (ValueId dead = 0; dead < std::ssize(lifetimes); ++dead) {
    for (ValueId heir = 0; heir < std::ssize(lifetimes); ++heir) {
      if (lifetimes[heir].start != lifetimes[dead].stop || heir == dead) continue;
      if (first_element(heir) != first_element(dead)) continue;
      *first_element(dead) = 1;
      storage.poison_inherited(lifetimes[heir].start, cpu_backend());
      EXPECT_TRUE(std::isnan(*first_element(heir)));
      return;
    }
  }
  FAIL() << "no block takes over another's memory";
}

TEST(Storage, APartialResultThatBackwardReadsIsNotSummedInPlace) {
  OpInfo sum = *find_op("sum");
  sum.describe = [plain = sum.describe](const OpRequest& request) {
    Op op = plain(request);
    op.backward = {map_kernel("dx = y", Formula::identity, grad(0), {1})};
    return op;
  };
  const Planned planned(
      R"({"op": "sum", "params": {"axis": 1}, "outputs": {"y": {"partition": [3]}},
      "inputs": {"x": {"shape": [3, 6], "partition": [1, 3], "fill": 1}}})",
      sum);
  RunOptions options;
  BlockList dx;
  options.observe = [&](const Snapshot& snapshot) {
    if (snapshot.name == "dx") dx = *snapshot.blocks;
  };
  planned.run(options);
  ASSERT_EQ(dx.size(), 3U);
  for (const Array& block : dx) EXPECT_EQ(block.values, std::vector<double>(6, 6));
}

}  // namespace
}  // namespace distop
