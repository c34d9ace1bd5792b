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

TEST(Tiles, CoverTheirBoxOnce) {
  const Box box{{2, 0, 5}, {3, 4, 5}};
  for (const Tiles& tiles : {Tiles(box, {2, 3, 2}), Tiles::slabs(box, 11), Tiles::slabs(box, 0)}) {
    std::vector<int> counts(60);
    for (Index n = 0; n < tiles.size(); ++n) {
      ASSERT_TRUE(box.contains(tiles[n]));
      for_each_shared_run(tiles[n], box, [&](Index, Index in_box, Index count) {
        for (Index i = 0; i < count; ++i) ++counts[in_box + i];
      });
    }
    EXPECT_EQ(counts, std::vector<int>(60, 1));
  }
}

TEST(Dims, RefuseToOutgrowTheirCapacity) {
  Dims full = Dims::filled(Dims::capacity, 1);
  EXPECT_THROW(full.push_back(1), InternalError);
  EXPECT_THROW(full.insert(0, 1), InternalError);
  EXPECT_THROW(joined(full, {1}), InternalError);
}

TEST(Params, AnAbsentOneIsTheCasesMistakeAndAnUnknownOneTheOps) {
  Params params;
  params.declare("axis");
  EXPECT_FALSE(params.has("axis"));
  EXPECT_THROW(params["axis"], Error);
  EXPECT_THROW(params["axes"], InternalError);
  EXPECT_THROW(params.has("axes"), InternalError);
}

TEST(Errors, AProgrammersMistakeIsAFaultAndSaysWhoseItIs) {
  for (const auto& mistake : std::vector<std::function<void()>>{
           [] { Dims::filled(Dims::capacity + 1, 0); }, [] { std::vector<int>().at(0) = 1; }}) {
    try {
      mistake();
      ADD_FAILURE();
    } catch (...) {
      const Error error = current_error();
      EXPECT_TRUE(is_fault(error.code()));
      EXPECT_TRUE(glob_matches("internal error: * bug in distop*", error.what())) << error.what();
    }
  }
}

}  // namespace
}  // namespace distop
