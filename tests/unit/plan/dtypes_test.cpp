// Each tensor's dtype and data, and what its operand's domain makes of them.
#include <set>

#include "check/subject/given.hpp"
#include "support.hpp"

namespace distop {
namespace {

// An add whose second operand has `domain`.
OpInfo reading(const Domain& domain) {
  OpInfo op = *find_op("add");
  op.describe = [domain, plain = op.describe](const OpRequest& request) {
    Op described = plain(request);
    described.operands[1].domain = domain;
    return described;
  };
  return op;
}

std::string add(const std::string& b, const std::string& shape = "[3]") {
  return fmt::format(R"({{"op": "add", "inputs": {{"a": {{"shape": {}}}, "b": {{{}}}}}}})", shape,
                     b);
}

std::vector<double> second_input(const Planned& planned) {
  return whole_of(planned.plan, givens_of(planned.plan)[1]).values;
}

void expect_refusal(const std::string& json, const std::string& pattern, const OpInfo& op) {
  const std::string refusal = refusal_of([&] { Planned{json, op}; });
  EXPECT_TRUE(glob_matches(pattern, refusal)) << refusal;
}

TEST(Domains, IndicesAreInt64InRangeWithRepeatsAndHaveNoGradient) {
  const OpInfo op = reading(Domain::indices_below(50000));
  const Planned planned(add("", "[12]"), op);
  EXPECT_EQ(planned.tensor("b").dtype, DType::int64);
  EXPECT_FALSE(planned.tensor("b").differentiable);
  EXPECT_TRUE(planned.tensor("a").differentiable);
  const std::vector<double> drawn = second_input(planned);
  const std::set distinct(drawn.begin(), drawn.end());
  EXPECT_EQ(distinct.size(), 8U);
  EXPECT_GE(*distinct.begin(), 0);
  EXPECT_GT(*distinct.rbegin(), 1000);
  EXPECT_LT(*distinct.rbegin(), 50000);
}

TEST(Domains, IgnoredIndicesFallUnevenlyAlongEachDimension) {
  const OpInfo op = reading(Domain::indices_below(5, -100));
  const std::vector<double> drawn = second_input(Planned(add("", "[40, 40]"), op));
  std::array<std::array<int, 2>, 2> ignored{};  // by dimension and half
  for (Index i = 0; i < std::ssize(drawn); ++i) {
    ASSERT_TRUE(drawn[i] == -100 || (drawn[i] >= 0 && drawn[i] < 5));
    ignored[0][i / 800] += drawn[i] == -100 ? 1 : 0;
    ignored[1][i % 40 / 20] += drawn[i] == -100 ? 1 : 0;
  }
  for (const auto& [near, far] : ignored) EXPECT_GT(3 * far, 4 * near);
}

TEST(Domains, AMaskIsBoolWithBothValues) {
  const OpInfo op = reading({.kind = Domain::mask});
  const Planned planned(add("", "[40]"), op);
  EXPECT_EQ(planned.tensor("b").dtype, DType::boolean);
  const std::vector<double> drawn = second_input(planned);
  EXPECT_EQ(std::set(drawn.begin(), drawn.end()), (std::set{0.0, 1.0}));
  expect_refusal(add(R"("dtype": "int32")"), "unsupported at inputs.b.dtype: *must be bool*", op);
}

TEST(Domains, AnIndexOutOfRangeIsRefused) {
  const OpInfo op = reading(Domain::indices_below(5, -100));
  EXPECT_EQ(second_input(Planned(add(R"("values": [4, -100, 0], "dtype": "int32")"), op)),
            (std::vector<double>{4, -100, 0}));
  expect_refusal(add(R"("values": [0, 5, 1])"), "bad_value at inputs.b.values: *5 at [1]*0 to 4.",
                 op);
  expect_refusal(add(R"("values": [0, 1, -1])"), "bad_value at inputs.b.values: *", op);
  expect_refusal(add(R"("fill": 5)"), "bad_value at inputs.b.fill: *", op);
  expect_refusal(add(R"("fill": "index")", "[6]"), "bad_value at inputs.b.fill: *", op);
  expect_refusal(add(R"("dtype": "float32")"), "unsupported at inputs.b.dtype: *", op);
}

TEST(Dtypes, NothingIsPromoted) {
  const OpInfo& op = *find_op("add");
  expect_refusal(
      add(R"("dtype": "bf16")"),
      R"(unsupported at inputs.b.dtype: a is float32 (the case's dtype) and b is bfloat16*"cast"*)",
      op);
  expect_refusal(add(R"("dtype": "int32")"), "unsupported at inputs.b.dtype: *", op);
  expect_refusal(
      R"({"op": "add", "inputs": {"a": {"shape": [1]}}, "outputs": {"y": {"dtype": "f64"}}})",
      R"(unsupported at outputs.y.dtype: *"cast"*)", op);
  expect_refusal(R"({"op": "add", "dtype": "bool", "inputs": {"a": {"shape": [1]}}})",
                 "unsupported at dtype: add adds*", op);
  expect_refusal(add(R"("grad": {"dtype": "int32"})"), "unsupported at inputs.b.grad.dtype: *", op);
}

TEST(Dtypes, ValuesMustFitTheShapeAndTheDtype) {
  const OpInfo& op = *find_op("add");
  expect_refusal(add(R"("shape": [3], "values": [1, 2])"), "shape_mismatch at inputs.b.values: *",
                 op);
  expect_refusal(add(R"("values": [[1, 2], [3]])"), "bad_value at inputs.b.values[1]: *", op);
  expect_refusal(add(R"("values": [1, "x", 3])"), "bad_value at inputs.b.values[1]: *", op);
  expect_refusal(add(R"("values": [1, 2, 3], "fill": 1)"), "bad_value at inputs.b.fill: *", op);
  expect_refusal(R"({"op": "add", "dtype": "int32", "inputs": {"a": {"values": [1.5]}}})",
                 "bad_value at inputs.a.values: *no int32.", op);
}

constexpr const char* mixed_precision = R"({"op": "linear", "params": {"bias": false},
    "dtype": "bfloat16", "mesh": {"dp": 4},
    "inputs": {"x": {"shape": [8, 4], "spec": ["dp"]},
               "w": {"shape": [4, 4], "spec": [], "grad": {"dtype": "float32"}}}})";

TEST(Dtypes, AGradientTravelsAndIsHeldInItsOwn) {
  const Planned planned(mixed_precision);
  EXPECT_EQ(planned.plan.values[planned.tensor("w").gradient].dtype, DType::float32);
  EXPECT_EQ(planned.backward().bytes, 2 * 3 * 16 * 4);
  EXPECT_EQ(failures(planned.run()), "");
}

TEST(Dtypes, AStatedGradientDtypeHoldsForCopiesOfTheTensor) {
  for (const char* copy :
       {R"("op": "cast", "params": {"dtype": "bfloat16"})", R"("op": "repartition")",
        R"("op": "permute", "params": {"perm": [1, 0]})"}) {
    for (const bool is_stated : {false, true}) {
      const Planned planned(fmt::format(R"({{"dtype": "bfloat16", "mesh": {{"dp": 4}},
          "inputs": {{"x": {{"shape": [8, 4], "spec": ["dp"]}}, "w": {{"shape": [4, 4], "spec": []{}}}}},
          "steps": [{{{}, "in": ["w"], "out": ["v"]}}, {{"op": "matmul", "in": ["x", "v"], "out": ["y"]}}]}})",
                                        is_stated ? R"(, "grad": {"dtype": "float32"})" : "",
                                        copy));
      EXPECT_EQ(planned.backward().bytes, 2 * 3 * 16 * (is_stated ? 4 : 2)) << copy;
      EXPECT_EQ(failures(planned.run()), "") << copy;
    }
  }
}

TEST(Dtypes, AResultIsHeldToTheLimitInItsOwn) {
  const auto cast_to = [](const char* dtype) {
    return fmt::format(R"({{"op": "cast", "params": {{"dtype": "{}"}}, "dtype": "float64",
        "inputs": {{"x": {{"shape": [{}], "dtype": "float16"}}}}}})",
                       dtype, Index{1} << 60);
  };
  EXPECT_EQ(Planned(cast_to("float32")).tensor("y").dtype, DType::float32);
  expect_refusal(cast_to("float64"), "too_large at *", *find_op("cast"));
}

TEST(Dtypes, ACastThatCutsDigitsOffInPlaceOfRoundingFails) {
  constexpr const char* json =
      R"({"op": "cast", "params": {"dtype": "bfloat16"}, "inputs": {"x": {"shape": [200], "partition": [2]}}})";
  EXPECT_EQ(failures(Planned(json).run()), "");
  OpInfo op = *find_op("cast");
  op.describe = [plain = op.describe](const OpRequest& request) {
    Op described = plain(request);
    described.forward[0] = map_kernel("towards zero", Formula::mul, 1, {0}, {1 - 0x1p-8});
    return described;
  };
  EXPECT_TRUE(failures(Planned(json, op).run()).starts_with("allclose y"));
}

}  // namespace
}  // namespace distop
