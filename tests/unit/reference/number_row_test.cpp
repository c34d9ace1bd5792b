#include "reference/engine/number_row.hpp"

#include "support.hpp"

namespace distop {
namespace {

using reference::Number;
using reference::NumberRow;
using reference::Numbers;

std::string text_of(const Number& x) {
  std::string text;
  for (const double part : {x.value, x.slope, x.slope_error, x.rounding.error, x.rounding.spread})
    text += std::isnan(part) ? "nan " : fmt::format("{:.14g} ", part + 0.0);
  return text;
}

// Each value with each kind of error and of slope.
Numbers awkward_numbers() {
  Numbers all;
  for (const double value :
       {0.0, 0.7, -3.0, 1e-40, 1e-310, -95.0, 800.0, HUGE_VAL, -HUGE_VAL, double{NAN}}) {
    for (const double error : {0.0, 2.5, 1e6}) {
      for (const double slope : {0.0, -1.5}) {
        Number& number = all.emplace_back(value, slope);
        number.rounding.error = error;
        number.slope_error = slope * slope * error;
      }
    }
  }
  return all;
}

// A row is long enough for vectors, and has one Number alone, so that an unusual one cannot take
// the others off the fast path.
TEST(NumberRows, GiveWhatEachNumberGivesAlone) {
  constexpr Index length = 19;
  const reference::Precision precision = reference::Precision::of(DType::float32);
  const reference::Computing scope(precision);
  Index in_planes = 0;
  const auto expect_same = [&](const NumberRow& got, const Number& wanted) {
    ASSERT_EQ(got.size(), length);
    ASSERT_EQ(text_of(got[0]), text_of(wanted));
    ASSERT_EQ(text_of(got[length - 1]), text_of(wanted));
    in_planes += got.is_whole() ? 0 : 1;
  };
  const Numbers numbers = awkward_numbers();
  for (const Number& a : numbers) {
    SCOPED_TRACE(text_of(a));
    const NumberRow x = Numbers(length, a);
    expect_same(-x, -a);
    expect_same(exp(x), exp(a));
    expect_same(log(x), log(a));
    expect_same(log1p(x), log1p(a));
    expect_same(sqrt(x), sqrt(a));
    expect_same(tanh(x), tanh(a));
    expect_same(erf(x), erf(a));
    for (const Number& b : numbers) {
      const NumberRow y = Numbers(length, b);
      expect_same(x + y, a + b);
      expect_same(a - y, a - b);
      expect_same(x * y, a * b);
      expect_same(x / b, a / b);
    }
  }
  EXPECT_GT(in_planes, 10000);
}

TEST(NumberRows, KeepWhatPlanesCannotHold) {
  Number summed(2);
  summed.rounding.spread = 5;
  const NumberRow plain = Numbers{1, 3};
  EXPECT_EQ((plain * summed)[1].rounding.spread, 15);
  NumberRow copy = plain;
  copy.add_error(7);
  copy.scatter(1, {.starts = {0}}, Numbers{summed});
  EXPECT_EQ(copy[0].rounding.error, 7);
  EXPECT_EQ(copy[1].rounding.spread, 5);
  EXPECT_EQ(plain[0].rounding.error, 0);
}

}  // namespace
}  // namespace distop
