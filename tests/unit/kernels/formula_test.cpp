#include "kernels/compute.hpp"
#include "kernels/formula_table.hpp"
#include "support.hpp"

namespace distop {
namespace {

double value_of(Formula formula, double x, const std::vector<double>& constants) {
  double y = NAN;
  map(cpu_backend(), formula, View::dense(&y, DType::float64, {1}),
      {View::dense(&x, DType::float64, {1})}, constants);
  return y;
}

TEST(Formulas, TakeTheirArgumentsInOrderAndNoOtherNumberOfThem) {
  EXPECT_EQ(value_of(Formula::affine, 2, {3, 5}), 11);
  EXPECT_THROW(value_of(Formula::affine, 2, {3}), InternalError);
  EXPECT_THROW(value_of(Formula::affine, 2, {3, 5, 7}), InternalError);
}

TEST(Formulas, OneThatIsNotDefinedComputesNothing) {
  int rows = 0;
  for_each_activation<double>([&](auto&&...) { ++rows; });
  EXPECT_FALSE(std::isnan(value_of({Formula::activation, rows - 1}, 1, {})));
  EXPECT_THROW(value_of({Formula::activation, rows}, 1, {}), InternalError);
}

}  // namespace
}  // namespace distop
