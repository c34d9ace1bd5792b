#include <numeric>
#include <set>

#include "fuzz/sizes/conditions.hpp"
#include "fuzz/sizes/draw_sizes.hpp"
#include "fuzz/sizes/shrink_sizes.hpp"
#include "support.hpp"

namespace distop {
namespace {

#ifdef DISTOP_SANITIZED
constexpr std::uint64_t seeds = 2;  // more run the same code, which is slow there
#else
constexpr std::uint64_t seeds = 20;
#endif
constexpr Index draws_of_a_run = 100;
using Fails = std::function<bool(const Draw&)>;

std::vector<SizeChoice> up_to(const Words& names, Index most) {
  std::vector<Index> values(most);
  std::iota(values.begin(), values.end(), 1);
  std::vector<SizeChoice> choices;
  for (const std::string& name : names) choices.push_back({name, values});
  return choices;
}

// Its dims are b, k, n, and its axes dp, tp.
Space space_of_a_product() {
  Space space;
  space.signature = read_signature("x[b/dp, k/tp], w[n, k/tp] -> y[b/dp, n]");
  space.dims = up_to(space.signature.sizes, 12);
  space.axes = up_to(space.signature.axes, 4);
  space.meshes = meshes_within(space.axes, 4, false);
  space.dtypes = {DType::float32};
  return space;
}

std::vector<Draw> run_of(const Space& space, std::uint64_t seed) {
  std::vector<Draw> draws;
  for (Index number = 0; number < draws_of_a_run; ++number) {
    Index attempt = 0;
    while (!is_valid(space, draw_sizes(space, seed, number, attempt))) ++attempt;
    draws.push_back(draw_sizes(space, seed, number, attempt));
  }
  return draws;
}

bool has_remainder(const Draw& draw) { return draw.dims[1] % draw.mesh[1] != 0; }

std::string conditions_for(std::uint64_t seed, const Fails& fails) {
  const Space space = space_of_a_product();
  Evidence evidence;
  for (const Draw& draw : run_of(space, seed))
    (fails(draw) ? evidence.failed : evidence.passed).push_back(draw);
  return shared_conditions(space, evidence);
}

TEST(DrawnSizes, StartSmallestAndMeetEveryEdgeOnEverySeed) {
  const Space space = space_of_a_product();
  const std::map<std::string, Fails> edges = {
      {"three ranks on dp", [](const Draw& draw) { return draw.mesh[0] == 3; }},
      {"a remainder", [](const Draw& draw) { return draw.dims[1] > 4 && has_remainder(draw); }},
      {"an empty block", [](const Draw& draw) { return draw.dims[0] < draw.mesh[0]; }},
      {"thin blocks",
       [](const Draw& draw) { return draw.mesh[1] > 2 && draw.dims[1] == draw.mesh[1]; }},
      {"two axes",
       [](const Draw& draw) {
         return draw.mesh == Dims{2, 2};
       }},
      {"sizes that all differ", [](const Draw& draw) {
         return std::set{Index{1}, draw.dims[0], draw.dims[1], draw.dims[2], volume(draw.mesh)}
                    .size() == 5;
       }}};
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    const std::vector<Draw> draws = run_of(space, seed);
    EXPECT_EQ(join(assignments_of(space, draws[0]), " "), "b=1 k=1 n=1 dp=1 tp=1");
    for (const auto& [name, has_it] : edges)
      EXPECT_TRUE(std::ranges::any_of(draws, has_it)) << name << ", seed " << seed;
  }
}

TEST(DrawnSizes, DivideIfTheyMust) {
  Space space = space_of_a_product();
  space.even = true;
  EXPECT_TRUE(std::ranges::none_of(run_of(space, 0), has_remainder));
}

TEST(ShrunkSizes, KeepOnlyWhatTheFailureNeeds) {
  const Space space = space_of_a_product();
  const Fails fails = [](const Draw& draw) {
    return has_remainder(draw) && draw.dims[1] > draw.mesh[1] && draw.dims[2] >= 3;
  };
  for (const Draw& draw : run_of(space, 0)) {
    if (!fails(draw)) continue;
    const Draw smallest = shrink_sizes(space, draw, draws_of_a_run, fails, [] { return true; });
    EXPECT_EQ(join(assignments_of(space, smallest), " "), "b=1 k=3 n=3 dp=1 tp=2");
  }
}

TEST(ShrunkSizes, StayAsTheyAreWhenTimeIsUp) {
  const Draw failing{.number = 1, .dims = {9, 9, 9}, .mesh = {2, 2}};
  const Fails always = [](const Draw&) { return true; };
  const auto never = [] { return false; };
  EXPECT_EQ(shrink_sizes(space_of_a_product(), failing, 2, always, never).dims, failing.dims);
}

TEST(SharedConditions, AreNamedWhereTheyAreClear) {
  const Fails on_two_axes = [](const Draw& draw) { return draw.mesh == Dims{2, 2}; };
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    EXPECT_EQ(conditions_for(seed, has_remainder), "tp does not divide k");
    EXPECT_EQ(conditions_for(seed, on_two_axes), "dp > 1 and tp > 1");
  }
}

TEST(SharedConditions, DoNotBlameADifferenceForPassesOnSizesOfOne) {
  Evidence evidence;
  for (Index n = 0; n < 12; ++n) {
    evidence.failed.push_back({.number = n, .dims = {1 + n % 2, 2 - n % 2, 1}, .mesh = {1, 2}});
    evidence.passed.push_back({.number = n, .dims = {1, 1, 1}, .mesh = {1, 2}});
  }
  EXPECT_EQ(shared_conditions(space_of_a_product(), evidence), "");
  for (Draw& draw : evidence.passed) draw.dims = {2, 2, 1};
  EXPECT_EQ(shared_conditions(space_of_a_product(), evidence), "b differs from k");
}

TEST(SharedConditions, AreNotMadeUpForFailuresAtRandom) {
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    const Fails at_random = [&](const Draw& draw) {
      return stable_hash(fmt::format("{} {}", seed, draw.number)) % 11 == 0;
    };
    EXPECT_EQ(conditions_for(seed, at_random), "") << seed;
  }
}

}  // namespace
}  // namespace distop
