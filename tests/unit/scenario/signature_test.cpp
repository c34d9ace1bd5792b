#include "scenario/signature.hpp"
#include "support.hpp"

namespace distop {
namespace {

TEST(ShardedSignatures, HaveEveryForm) {
  const ShardedSignature read =
      read_signature("x[s/cp/tp, 3], ids [ b/tp:zigzag ] < v -> y[b, n]{dp, cp}, loss[]");
  EXPECT_EQ(read.axes, (Words{"cp", "tp", "dp"}));
  EXPECT_EQ(read.sizes, (Words{"s", "b", "v"}));
  EXPECT_EQ(read.inputs[0].dims[0].axes, (Words{"cp", "tp"}));
  EXPECT_EQ(read.inputs[0].dims[0].split.kind, Split::chunk);
  EXPECT_EQ(read.inputs[0].dims[1].size.fixed, 3);
  EXPECT_EQ(read.inputs[1].dims[0].split.kind, Split::zigzag);
  EXPECT_EQ(read.inputs[1].limit.value().name, "v");
  EXPECT_EQ(read.outputs[0].partial, (Words{"dp", "cp"}));
  EXPECT_TRUE(read.outputs[1].dims.empty());
}

TEST(ShardedSignatures, AMistakeGetsACaret) {
  // The caret belongs where the two parts meet.
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"", ""},
      {"x[n] ", "y[n]"},
      {"x[n] -> y", ""},
      {"x[n] -> ", "x[n]"},
      {"x[n] -> ", "dx[n]"},
      {"x[n/tp, k/", "tp] -> y[]"},
      {"x[n/tp]{", "tp} -> y[]"},
      {"x[n/", "n] -> y[]"},
      {"x[n/", "2] -> y[]"},
      {"x[", "2n] -> y[]"},
      {"x[", "99999999999999999999] -> y[]"},
      {"x[n] -> y[n", "+1]"},
      {"", "x[...] -> y[]"},
      {"x[n] -> y[...", "/tp]"},
      {"x[n] -> y[n, ", "...]"},
      {"x[n/tp:", "cyclic(0)] -> y[]"},
      {"x[n] -> y[n] ", "z"}};
  for (const auto& [before, after] : mistakes) {
    const std::string text = before + after;
    const std::string message = refusal_of([&] { read_signature(text); });
    const std::string shown = fmt::format("\n  {}\n  {:{}}^", text, "", before.size());
    EXPECT_TRUE(message.ends_with(shown)) << message;
  }
}

}  // namespace
}  // namespace distop
