// What attention's algorithms send, hold and compute.
#include <random>

#include "ops/attention/mask.hpp"
#include "plan/cost_model.hpp"
#include "runtime/storage.hpp"
#include "scenario/read.hpp"
#include "support.hpp"

namespace distop {
namespace {

constexpr Index tokens = 48;
constexpr Index bytes_of_q = tokens * 48 * 2 * 4;
constexpr Index bytes_of_kv = bytes_of_q;  // together, since each has half the heads

std::string on_cut_sequence(Index ranks, const std::string& params, const char* split = "chunk",
                            Index length = tokens) {
  return fmt::format(R"({{"op": "attention", "mesh": [{0}], "params": {{{1}}}, "inputs":
      {{"q": {{"shape": [1, 48, {3}, 2], "placements": ["S2"], "split": "{2}"}},
        "k": {{"shape": [1, 24, {3}, 2], "placements": ["S2"], "split": "{2}"}},
        "v": {{"placements": ["S2"], "split": "{2}"}}}}}})",
                     ranks, params, split, length);
}

void expect_to_send(const std::string& json, Index forward, Index backward) {
  const Planned planned(json);
  EXPECT_EQ(planned.forward().bytes, forward) << json;
  EXPECT_EQ(planned.backward().bytes, backward) << json;
  EXPECT_EQ(failures(planned.run()), "") << json;
}

TEST(AttentionTraffic, GatherSendsOnlyTheKeysThatAreSeen) {
  for (const Index p : {2, 3, 4, 8}) {
    const Index all = (p - 1) * bytes_of_kv;
    expect_to_send(on_cut_sequence(p, ""), all, all);
    expect_to_send(on_cut_sequence(p, R"("causal": true)"), all / 2, all / 2);
    expect_to_send(on_cut_sequence(p, R"("causal": true)", "zigzag"), 3 * all / 4, 3 * all / 4);
    const Index halos = all * 4 / tokens;
    expect_to_send(on_cut_sequence(p, R"("causal": true, "window": 5)"), halos, halos);
  }
  expect_to_send(on_cut_sequence(4, R"("documents": [12, 5, 7, 12, 12])"), 0, 0);
}

TEST(AttentionTraffic, ARingPassesABlockOnOnlyWhileSomeRankStillNeedsIt) {
  for (const Index p : {2, 3, 4, 8}) {
    const Index all = (p - 1) * bytes_of_kv;
    expect_to_send(on_cut_sequence(p, R"("algorithm": "ring")"), all, 2 * all);
    expect_to_send(on_cut_sequence(p, R"("algorithm": "ring", "causal": true)"), all / 2, all);
  }
}

TEST(AttentionTraffic, ARingOfPiecesPassesOnNoBlockThatAWindowHides) {
  for (const char* split : {"cyclic", "zigzag"})
    expect_to_send(on_cut_sequence(4, R"("algorithm": "ring", "window": 1)", split), 0, 0);
  // Each rank's keys are seen by the next rank alone.
  expect_to_send(
      on_cut_sequence(4, R"("algorithm": "ring", "causal": true, "window": 2)", "cyclic"),
      bytes_of_kv, 2 * bytes_of_kv);
}

TEST(AttentionTraffic, UlyssesSendsEachElementAtMostOnce) {
  for (const Index p : {2, 3, 4, 8}) {
    const Index traded = (p - 1) * (2 * bytes_of_q + bytes_of_kv) / p;
    expect_to_send(on_cut_sequence(p, R"("algorithm": "ulysses", "causal": true)"), traded, traded);
  }
}

TEST(AttentionMemory, ARingsPeakFallsWithItsRanksAndIsWhatARunTakes) {
  const auto peak_with = [](const char* algorithm, Index ranks) {
    const Planned planned(
        on_cut_sequence(ranks, fmt::format(R"("algorithm": "{}")", algorithm), "chunk", 256));
    const Spread peak = costs_of(planned.plan).peak;
    const World world;
    const auto taken = static_cast<double>(Storage(planned.plan, cpu_backend(), world).bytes());
    EXPECT_GE(taken, 0.99 * peak.mean * static_cast<double>(ranks)) << algorithm;
    EXPECT_LE(taken, 1.25 * peak.most * static_cast<double>(ranks)) << algorithm;
    return peak.most;
  };
  EXPECT_DOUBLE_EQ(peak_with("ring", 16), peak_with("ring", 4) / 4);
  EXPECT_LT(peak_with("ring", 16), peak_with("gather", 16) / 3);
}

TEST(AttentionBalance, AContiguousCausalCutIsUnevenAndThePlanSaysSo) {
  for (const char* algorithm : {"gather", "ring"}) {
    const std::string params = fmt::format(R"("causal": true, "algorithm": "{}")", algorithm);
    const Planned contiguous(on_cut_sequence(4, params, "chunk", 4096));
    const Planned zigzag(on_cut_sequence(4, params, "zigzag", 4096));
    EXPECT_NEAR(costs_of(contiguous.plan).flops.imbalance(), 1.75, 0.01) << algorithm;
    EXPECT_NEAR(costs_of(zigzag.plan).flops.imbalance(), 1, 0.01) << algorithm;
    EXPECT_NE(join(contiguous.plan.warnings).find("1.75 times"), std::string::npos);
    EXPECT_EQ(join(zigzag.plan.warnings), "");
  }
}

TEST(AttentionBalance, HiddenScoresCostNothing) {
  const auto flops_with = [](const char* params) {
    return costs_of(Planned(on_cut_sequence(4, params, "chunk", 4096)).plan).flops.mean;
  };
  EXPECT_NEAR(flops_with(R"("causal": true)") / flops_with(""), 0.5, 0.01);
  EXPECT_NEAR(flops_with(R"("documents": [1024, 2048, 1024])") / flops_with(""), 0.375, 0.01);
}

TEST(AttentionMask, AgreesWithItsDefinitionPairByPair) {
  std::mt19937 random(1);
  const auto up_to = [&](Index most) {
    return std::uniform_int_distribution<Index>(0, most)(random);
  };
  for (int trial = 0; trial < 300; ++trial) {
    const bool causal = up_to(1) == 1;
    const Index window = 1 + up_to(tokens);
    std::vector<Index> lengths;  // some are 0
    std::vector<Index> documents;
    while (std::ssize(documents) < tokens) {
      lengths.push_back(up_to(std::min(tokens - std::ssize(documents), Index{1} + trial % tokens)));
      documents.insert(documents.end(), lengths.back(), std::ssize(lengths));
    }
    const Planned planned(
        on_cut_sequence(1, fmt::format(R"("causal": {}, "window": {}, "documents": {})", causal,
                                       window, to_text(Json(lengths)))));
    const AttentionMask mask(planned.plan.steps[0].request->params, tokens, tokens);
    const Index first_query = up_to(tokens - 1);
    const Range queries{first_query, first_query + 1 + up_to(tokens - 1 - first_query)};
    const Index first_key = up_to(tokens - 1);
    const Range keys{first_key, first_key + 1 + up_to(tokens - 1 - first_key)};
    const std::vector<Range> places = mask.places_seen(Span(queries), Span(keys));
    double count = 0;
    for (Index i = queries.start; i < queries.stop; ++i) {
      for (Index j = keys.start; j < keys.stop; ++j) {
        const bool sees =
            (j <= i || !causal) && std::abs(i - j) < window && documents[i] == documents[j];
        const Range own = places[i - queries.start];
        ASSERT_EQ(own.start <= j - keys.start && j - keys.start < own.stop, sees) << trial;
        count += sees ? 1 : 0;
      }
    }
    EXPECT_EQ(mask.count_seen(Span(queries), Span(keys)), count) << trial;
  }
}

TEST(AttentionMask, AWindowActsOnlyIfItHidesAKey) {
  for (const char* others : {R"("causal": true)", R"("causal": false)", R"("documents": [2, 4])"}) {
    for (const auto& [queries, keys] : {std::pair<Index, Index>{6, 6}, {3, 6}, {6, 3}}) {
      if (std::string_view(others).starts_with("\"documents") && queries != keys) continue;
      const std::vector<Dims> shapes = {{1, 1, queries, 2}, {1, 1, keys, 2}};
      const auto params_with = [&](Index window) {
        const Json json = Json::parse(fmt::format(R"({{{}, "window": {}}})", others, window));
        return read_params(*find_op("attention"), Node(json, "params"));
      };
      const auto seen_with = [&](Index window) {
        return AttentionMask(params_with(window), shapes[0][2], shapes[1][2])
            .count_seen(Span(Range{0, shapes[0][2]}), Span(Range{0, shapes[1][2]}));
      };
      for (Index window = 1; window < 8; ++window) {
        EXPECT_EQ(find_op("attention")->effects(params_with(window), shapes).at("window"),
                  seen_with(window) < seen_with(100))
            << others << " " << window;
      }
    }
  }
}

TEST(AttentionResults, AreRightOverManyTilesOfScores) {
  for (const char* params : {R"("causal": true, "algorithm": "ring")", R"("window": 300)",
                             R"("documents": [600, 1, 699])"}) {
    const Planned planned(fmt::format(R"({{"op": "attention", "params": {{{}}}, "inputs":
        {{"q": {{"shape": [1, 1, 1300, 4], "partition": [1, 1, 2, 1], "split": "zigzag"}}}}}})",
                                      params));
    EXPECT_EQ(failures(planned.run()), "") << params;
  }
}

TEST(AttentionResults, ScoresNearOverflowRaiseNoFalseAlarm) {
  for (const char* dtype : {"float16", "bfloat16", "float32"}) {
    for (const char* scale : {"1e4", "1e30", "-3e37"}) {
      const Planned planned(fmt::format(R"({{"op": "attention", "dtype": "{}",
          "params": {{"scale": {}, "causal": true, "algorithm": "ring"}},
          "inputs": {{"q": {{"shape": [1, 2, 19, 4], "partition": [1, 1, 3, 1]}}}}}})",
                                        dtype, scale));
      EXPECT_EQ(failures(planned.run()), "") << dtype << " " << scale;
    }
  }
}

TEST(AttentionRefusals, NameTheCause) {
  const auto refusal_with = [](const std::string& json) {
    return refusal_of([&] { Planned{json}; });
  };
  const std::map<std::string, std::string> causes = {
      {on_cut_sequence(2, R"("documents": [40, 7])"), "add up to 47"},
      {on_cut_sequence(2, R"("window": 0)"), "params.window"},
      {on_cut_sequence(2, R"("scale": "inf")"), "params.scale"},
      {on_cut_sequence(2, R"("window_size": 3)"), "n + 1"},
      {on_cut_sequence(1025, R"("algorithm": "ring")", "chunk", 4096), "at most 1024 ranks"},
      {on_cut_sequence(4096, "", "chunk", 4096), "at most 2048"},
      {R"({"op": "attention", "inputs": {"q": {"shape": [1, 3, 4, 2]}, "k": {"shape": [1, 2, 4, 2]}}})",
       "cannot share"}};
  for (const auto& [json, cause] : causes)
    EXPECT_NE(refusal_with(json).find(cause), std::string::npos) << refusal_with(json);
}

}  // namespace
}  // namespace distop
