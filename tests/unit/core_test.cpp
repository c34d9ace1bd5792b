#include <filesystem>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/npy.hpp"
#include "support.hpp"

namespace distop {
namespace {

TEST(SixteenBits, EveryPatternSurvivesWideningAndRounding) {
  for (std::uint32_t bits = 0; bits < 1 << 16; ++bits) {
    const Float16 half{static_cast<std::uint16_t>(bits)};
    const BFloat16 brain{half.bits};
    ASSERT_TRUE(std::isnan(half.widened()) || Float16::nearest(half.widened()).bits == bits)
        << bits;
    ASSERT_TRUE(std::isnan(brain.widened()) || BFloat16::nearest(brain.widened()).bits == bits)
        << bits;
  }
}

TEST(SixteenBits, TiesGoToEvenAndTheEndsAreRight) {
  EXPECT_EQ(rounded_to(DType::float16, 2049), 2048);
  EXPECT_EQ(rounded_to(DType::float16, 2051), 2052);
  EXPECT_EQ(rounded_to(DType::float16, 65519), 65504);
  EXPECT_EQ(rounded_to(DType::float16, 65520), HUGE_VAL);
  EXPECT_EQ(rounded_to(DType::float16, 4e-8), 0x1p-24);
  EXPECT_EQ(rounded_to(DType::bfloat16, 257), 256);
  EXPECT_EQ(rounded_to(DType::bfloat16, 259), 260);
  EXPECT_TRUE(std::isnan(rounded_to(DType::bfloat16, NAN)));
}

TEST(Text, OnlyStarAndQuestionMarkAreSpecialInAGlob) {
  EXPECT_TRUE(glob_matches("conv*[k=?]", "conv 2d [k=3]"));
  EXPECT_TRUE(glob_matches("?", "é"));
  EXPECT_FALSE(glob_matches("[ab]", "a"));
  EXPECT_FALSE(glob_matches("a*b", "abc"));
}

TEST(Text, UsersWordsStayText) {
  EXPECT_EQ(shell_quoted("it's $HOME"), R"('it'\''s $HOME')");
  EXPECT_EQ(markup_escaped("<a \x1b\xff é"), R"(&#60;a \x1b\xff é)");
}

TEST(Npy, WhatIsWrittenReadsBackAndEveryTruncationIsRefused) {
  const std::string path = testing::TempDir() + "distop-" + std::to_string(getpid()) + ".npy";
  const Array array{{2, 3}, {1, -2, 3, 0.5, 0, 6}};
  write_npy(path, array, DType::float16);
  const std::string bytes = read_file(path, 1000);
  std::filesystem::remove(path);
  EXPECT_EQ(parse_npy(bytes, "").values, array.values);
  EXPECT_EQ(parse_npy(bytes, "").shape, array.shape);
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    EXPECT_THROW(parse_npy(bytes.substr(0, length), ""), Error) << length;
  }
}

}  // namespace
}  // namespace distop
