#include "scenario/read.hpp"
#include "support.hpp"

namespace distop {
namespace {

std::string op_named(const char* name, const char* params = "{}") {
  return read_op(Node(Json(name), ""), Node(parse_json(params), "")).name;
}

TEST(OpNames, AnAliasInAnySpellingLeadsToItsOp) {
  EXPECT_EQ(op_named("MaxPool2d"), "max_pool");
  EXPECT_EQ(op_named("all_sum_reduce"), "all_reduce");
  EXPECT_EQ(op_named("Convolution3D"), "conv");
  EXPECT_THROW(op_named("convolve"), Error);
}

TEST(OpNames, ParametersTellApartTheOpsThatShareAnAlias) {
  EXPECT_EQ(op_named("transpose"), "repartition");
  EXPECT_EQ(op_named("transpose", R"({"perm": [1, 0]})"), "permute");
}

}  // namespace
}  // namespace distop
