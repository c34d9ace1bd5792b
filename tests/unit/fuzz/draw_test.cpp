#include "fuzz/draw.hpp"
#include "fuzz/shrink.hpp"
#include "support.hpp"

namespace distop {
namespace {

TEST(Drawing, EveryOpCanBeDrawn) {
  for (const OpInfo& op : all_ops()) EXPECT_EQ(draw_case(0, 1, &op)["op"], op.name);
}

TEST(Drawing, AFailureToDrawIsThatCasesErrorAndAMistakeIsNoRefusal) {
  OpInfo relu = *find_op("relu");
  relu.signature = [](const Params&, Index) -> Signature { fail(Code::bad_value, "", "never."); };
  EXPECT_EQ(draw_entry("case", 0, 1, &relu).error.value().code(), Code::unsupported);
  relu.signature = [](const Params& params, Index) { return Signature{{params["misspelt"].word}}; };
  const Error error = draw_entry("case", 0, 1, &relu).error.value();
  EXPECT_TRUE(is_fault(error.code()));
  EXPECT_TRUE(glob_matches("internal error: *misspelt*", error.what())) << error.what();
}

TEST(Shrinking, KeepsOnlyWhatTheFailureNeeds) {
  const Json large = parse_json(
      R"({"op": "relu", "dtype": "float64", "inputs": {"x": {"shape": [9, 40], "partition": [3, 4]}}})");
  const Json small = shrink_case(
      large, [](const Json& json) { return Planned(to_text(json)).plan.world_size > 1; });
  EXPECT_EQ(to_text(small), R"({"op":"relu","inputs":{"x":{"shape":[2],"partition":[2]}}})");
}

TEST(Shrinking, TakesPrintedLayoutsApart) {
  const auto shrunk = [](const char* json) {
    return to_text(shrink_case(parse_json(json), [](const Json& candidate) {
      const LayoutPtr x = Planned(to_text(candidate)).tensor("x").layout;
      return x->has_pieces() && volume(x->shape) > 0;
    }));
  };
  EXPECT_EQ(
      shrunk(R"x({"op": "relu", "mesh": [2, 3],
                "inputs": {"x": {"shape": [9, 40], "placements": "S(0)_S(1, 4)"}}})x"),
      R"x({"op":"relu","mesh":[1,2],"inputs":{"x":{"shape":[1,3],"placements":["R","_S(1, 2)"]}}})x");
  EXPECT_EQ(
      shrunk(R"x({"op": "relu", "mesh": {"dp": 2, "tp": 3}, "inputs": {"x": {"shape": [9, 40],
                "spec": "P('dp', 'tp')", "split": ["chunk", "cyclic(3)"]}}})x"),
      R"x({"op":"relu","mesh":{"tp":2},"inputs":{"x":{"shape":[3],"spec":["tp"],"split":["cyclic"]}}})x");
}

}  // namespace
}  // namespace distop
