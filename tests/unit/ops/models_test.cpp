// What the ops of models send, and where their results lie.
#include <bit>

#include "support.hpp"

namespace distop {
namespace {

constexpr Index rows = 24;
constexpr Index columns = 48;
constexpr std::array rank_counts{2, 3, 4, 8};
constexpr const char* into_replicas = R"("outputs": {"y": {"placements": ["R"]}})";

// An op on a matrix whose columns are cut.
std::string on_cut_columns(const char* op, Index ranks, const std::string& rest,
                           const char* split = "chunk") {
  return fmt::format(R"({{"op": "{}", "mesh": [{}], {}, "inputs":
      {{"x": {{"shape": [{}, {}], "placements": ["S1"], "split": "{}"}}}}}})",
                     op, ranks, rest, rows, columns, split);
}

void expect_at_most(const std::string& json, Index forward, Index backward) {
  const Planned planned(json);
  EXPECT_LE(planned.forward().bytes, forward) << json;
  EXPECT_LE(planned.backward().bytes, backward) << json;
  EXPECT_EQ(failures(planned.run()), "") << json;
}

TEST(ModelTraffic, AnEmbeddingSendsOnlyItsResult) {
  for (const Index p : rank_counts) {
    expect_at_most(fmt::format(R"({{"op": "embedding", "mesh": [{}], {}, "inputs":
        {{"ids": {{"shape": [24]}}, "w": {{"shape": [1001, 5], "placements": ["S0"]}}}}}})",
                               p, into_replicas),
                   2 * (p - 1) * 24 * 5 * 4, 0);
  }
}

TEST(ModelTraffic, ACutVocabularySendsAFewNumbersPerTokenAndNothingBackward) {
  for (const Index p : rank_counts) {
    for (const char* weight : {"", R"(, "weight": {})"}) {
      for (const char* reduction : {"none", "mean", "sum"}) {
        expect_at_most(fmt::format(R"({{"op": "cross_entropy", "mesh": [{}], {},
            "params": {{"reduction": "{}", "label_smoothing": 0.1}},
            "inputs": {{"x": {{"shape": [24, 101], "placements": ["S1"]}}{}}}}})",
                                   p, into_replicas, reduction, weight),
                       6 * (p - 1) * 24 * 8, 0);
      }
    }
    const std::string along_rows = fmt::format(R"("params": {{"axis": 1}}, {})", into_replicas);
    expect_at_most(on_cut_columns("logsumexp", p, along_rows), 2 * (p - 1) * rows * 8, 0);
    expect_at_most(on_cut_columns("vector_norm", p, along_rows), 2 * (p - 1) * rows * 8, 0);
    expect_at_most(on_cut_columns("argmax", p, along_rows), 4 * (p - 1) * rows * 8, 0);
  }
}

TEST(ModelTraffic, AScanSendsTotalsAndARollWhatCrossesABorder) {
  for (const Index p : rank_counts) {
    const auto rounds = static_cast<Index>(std::bit_width(static_cast<unsigned>(p - 1)));
    const Index totals = (p - 1) * rows * (rounds + 1) * 8;
    expect_at_most(on_cut_columns("cumsum", p, R"("params": {})"), totals, totals);
    const Index crossing = p * 3 * rows * 4;
    expect_at_most(on_cut_columns("roll", p, R"("params": {"shift": -3, "axis": 1})"), crossing,
                   crossing);
  }
}

TEST(ModelTraffic, AGroupAcrossRanksSendsOnlyItsStatisticsToThoseThatShareIt) {
  // Each of the two groups lies on two of the four ranks.
  const Index statistics = 2 * (2 * 2) * 3 * 8;
  expect_at_most(R"({"op": "group_norm", "params": {"groups": 2, "affine": false},
      "inputs": {"x": {"shape": [3, 8, 100], "partition": [1, 4, 1]}}})",
                 statistics, statistics);
  expect_at_most(R"({"op": "group_norm", "params": {"groups": 4},
      "inputs": {"x": {"shape": [3, 8, 100], "partition": [1, 4, 1]}}})",
                 0, 0);
}

TEST(Reshapes, SplittingAndFlatteningACutDimensionSendNothing) {
  for (const char* split : {"chunk", "zigzag", "strided(3)"}) {
    for (const char* shape : {"[24, 24, 2]", "[-1]", "[4, 6, 48]", "[1, 24, 1, 48]"}) {
      const std::string params = fmt::format(R"("params": {{"shape": {}}})", shape);
      expect_at_most(on_cut_columns("reshape", 4, params, split), 0, 0);
    }
  }
}

TEST(Reshapes, AFlattenedSequenceIsStridedAndComesBackAsItWas) {
  const Planned chain(R"({"mesh": [2], "inputs": {"x": {"shape": [2, 4, 3], "placements": ["S1"]}},
      "steps": [{"op": "view", "params": {"shape": [-1, 3]}, "in": ["x"], "out": ["flat"]},
                {"op": "view", "params": {"shape": [2, 4, 3]}, "in": ["flat"], "out": ["y"]}]})");
  EXPECT_EQ(chain.blocks_text("flat"), "[0:2+4:6, 0:3] [2:4+6:8, 0:3]");
  EXPECT_EQ(chain.blocks("y"), chain.blocks("x"));
  EXPECT_EQ(chain.forward(), Traffic{});
}

TEST(Reshapes, APartialInputStaysPartial) {
  const Planned planned(R"json({"op": "reshape", "params": {"shape": [3, 4]}, "mesh": [3],
      "inputs": {"x": {"shape": [12], "placements": ["P(max)"]}}})json");
  EXPECT_EQ(planned.tensor("y").layout->partial, Dims{0});
  EXPECT_EQ(planned.tensor("y").layout->reduce, Reduce::max);
  EXPECT_EQ(planned.forward(), Traffic{});
  EXPECT_EQ(failures(planned.run()), "");
}

TEST(Reshapes, HeadsThatTheRanksDoNotDivideAreMoved) {
  const Planned planned(on_cut_columns("reshape", 4, R"("params": {"shape": [24, 6, 8]})"));
  EXPECT_GT(planned.forward().bytes, 0);
  EXPECT_EQ(failures(planned.run()), "");
}

TEST(NotFinite, AMeanOfNoWeightAndAnInfiniteFactorRaiseNoFalseAlarm) {
  const Planned mean(R"({"op": "cross_entropy", "params": {"label_smoothing": 0.1}, "inputs":
      {"x": {"shape": [2, 4], "partition": [1, 3]}, "target": {"values": [0, 0]},
       "weight": {"values": [0, 1, 1, 1]}}})");
  EXPECT_EQ(failures(mean.run()), "");
  const Planned product(R"({"op": "einsum", "params": {"equation": "ij,k->i"}, "inputs":
      {"x0": {"values": [[1, 0], [1, 2]], "partition": [1, 2]}, "x1": {"values": ["inf", 1]}}})");
  EXPECT_EQ(failures(product.run()), "");
}

TEST(NotFinite, AnInfiniteGradientMayLeaveAnActivationAsAnInfinityOrANan) {
  const Planned silu(R"({"op": "silu", "inputs": {"x": {"values": [0, 1, -1]}},
      "outputs": {"y": {"values": ["inf", "inf", "-inf"]}}})");
  EXPECT_EQ(failures(silu.run()), "");
}

TEST(Indices, OnlyThoseThatStayInRangeMayComeFromAnEarlierStep) {
  const auto looked_up_in = [](Index length) {
    return refusal_of([&] {
      Planned(fmt::format(R"({{"inputs": {{"x": {{"shape": [3, 5]}}, "w": {{"shape": [{}, 2]}}}},
          "steps": [{{"op": "argmax", "params": {{"axis": 1}}, "in": ["x"], "out": ["ids"]}},
                    {{"op": "embedding", "in": ["ids", "w"], "out": ["y"]}}]}})",
                          length));
    });
  };
  EXPECT_EQ(looked_up_in(5), "no refusal");
  EXPECT_TRUE(looked_up_in(4).starts_with("shape_mismatch")) << looked_up_in(4);
}

TEST(Indices, MayBePaddedOnlyWithOneThatIsValidOrIgnored) {
  const auto padded_with = [](int value) {
    return refusal_of([&] {
      Planned(fmt::format(R"({{"inputs": {{"x": {{"shape": [4, 5]}}, "ids": {{"shape": [3]}}}},
          "steps": [{{"op": "pad", "params": {{"padding": [[0, 1]], "value": {}}},
                     "in": ["ids"], "out": ["target"]}},
                    {{"op": "cross_entropy", "in": ["x", "target"], "out": ["y"]}}]}})",
                          value));
    });
  };
  for (const int value : {-100, 0, 4}) EXPECT_EQ(padded_with(value), "no refusal");
  for (const int value : {-1, 5}) EXPECT_TRUE(padded_with(value).starts_with("bad_value")) << value;
}

TEST(Indices, OnesOutOfRangeReadAndWriteNothing) {
  std::array<double, 6> table{1, 2, 3, 4, 5, 6};
  std::array<double, 3> indices{10, 11, 20};
  std::array<std::int64_t, 6> ids{11, -1, 12, INT64_MAX, INT64_MIN, 11};
  std::array<double, 12> y{};
  const auto view = [](auto& array, DType dtype, const Dims& shape) {
    return View::dense(reinterpret_cast<std::byte*>(array.data()), dtype, shape);
  };
  const LookupCall call{.table = view(table, DType::float64, {3, 2}),
                        .indices = view(indices, DType::float64, {3}),
                        .ids = view(ids, DType::int64, {6}),
                        .y = view(y, DType::float64, {6, 2})};
  lookup(cpu_backend(), Pass::forward, call);
  EXPECT_EQ(y, (std::array<double, 12>{3, 4, 0, 0, 0, 0, 0, 0, 0, 0, 3, 4}));
  y.fill(1);
  lookup(cpu_backend(), Pass::backward_weights, call);
  EXPECT_EQ(table, (std::array<double, 6>{0, 0, 2, 2, 0, 0}));
}

}  // namespace
}  // namespace distop
