#include "data/generator.hpp"
#include "support.hpp"

namespace distop {
namespace {

TEST(Fills, SummandsDifferHaveMixedSignsAndAddUpExactlyInTheDtype) {
  for (const DType dtype : {DType::float64, DType::float32, DType::float16, DType::bfloat16}) {
    const FillGenerator source({}, dtype, 0, "x");
    Layout layout = replicated(Mesh({5}), {200});
    layout.partial = {0};
    std::vector<double> totals(200);
    source.make(0, 200, totals.data());
    std::vector<double> sums(200);
    Index opposed = 0;
    for (const Index summand : {3, 0, 4, 2, 1}) {
      std::vector<double> values = totals;
      source.split(layout, summand, 0, 200, values.data());
      for (int i = 0; i < 200; ++i) {
        sums[i] = rounded_to(dtype, sums[i] + values[i]);
        opposed += values[i] * totals[i] < 0 ? 1 : 0;
      }
    }
    EXPECT_EQ(sums, totals) << name_of(dtype);
    EXPECT_GT(opposed, 300) << name_of(dtype);
  }
}

// Stored scenarios must keep their data in every release.
TEST(Fills, ASeedAndANameAlwaysGiveTheSameValues) {
  std::vector<double> values(5);
  FillGenerator({FillKind::wide_integer, 0, {}}, DType::int32, 0, "x").make(0, 5, values.data());
  EXPECT_EQ(values, (std::vector<double>{-112, 375, 25, -568, -385}));
}

TEST(Fills, AnyStretchOfAHardFillIsTheSameAndKnowsWhetherItIsFinite) {
  for (const FillKind kind : hard_fills) {
    const FillGenerator source({.kind = kind, .file = {}, .shape = {3, 5, 40}}, DType::float16, 7,
                               "x");
    std::vector<double> all(600);
    source.make(0, 600, all.data());
    std::vector<double> stretch(90);
    source.make(233, 90, stretch.data());
    EXPECT_TRUE(std::equal(stretch.begin(), stretch.end(), all.begin() + 233)) << name_of(kind);
    EXPECT_EQ(source.is_finite(600), all_finite(all)) << name_of(kind);
  }
}

TEST(Fills, AnyStretchOfNormalDataIsTheSameAndHasUnitVariance) {
  const FillGenerator source({}, DType::float64, 7, "x");
  std::vector<double> all(40000);
  source.make(0, std::ssize(all), all.data());
  std::vector<double> stretch(9);
  source.make(1001, 9, stretch.data());
  EXPECT_TRUE(std::equal(stretch.begin(), stretch.end(), all.begin() + 1001));
  double squares = 0;
  for (const double value : all) squares += value * value / 40000;
  EXPECT_NEAR(squares, 1, 0.03);
}

}  // namespace
}  // namespace distop
