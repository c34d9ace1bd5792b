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

}  // namespace
}  // namespace distop
