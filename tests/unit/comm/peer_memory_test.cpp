#include "comm/peer_memory.hpp"

#include <unistd.h>

#include <numeric>
#include <random>

#include "support.hpp"

namespace distop {
namespace {

// A block of that shape somewhere inside a larger one, which `memory` is made to hold.
View inside(std::vector<std::int32_t>& memory, const Dims& shape, std::mt19937& random) {
  Dims around = shape;
  Dims offset = shape;
  for (int d = 0; d < shape.size(); ++d) {
    offset[d] = static_cast<Index>(random() % 2);
    around[d] += offset[d] * static_cast<Index>(1 + random() % 2);
  }
  memory.assign(volume(around), -1);
  return View::dense(memory.data(), DType::int32, around).part(offset, shape);
}

std::vector<double> elements(const View& view) {
  std::vector<double> values;
  for_each_index(view.shape,
                 [&](const Dims& index) { values.push_back(view.load(dot(index, view.strides))); });
  return values;
}

TEST(PeerMemory, AnyBlockIsReadIntoAnyOtherOfItsSize) {
  // Some have more rows than one system call takes.
  const std::vector<Dims> shapes{{6300}, {2100, 3}, {30, 70, 3}, {7, 900}, {6300, 1}, {5, 4, 315}};
  std::mt19937 random(1);
  for (int trial = 0; trial < 40; ++trial) {
    std::vector<std::int32_t> source;
    std::vector<std::int32_t> target;
    const View theirs = inside(source, shapes[random() % shapes.size()], random);
    const View ours = inside(target, shapes[random() % shapes.size()], random);
    std::iota(source.begin(), source.end(), 0);
    // The system may forbid the call, and then MPI carries everything.
    if (!read_peer_memory(getpid(), theirs, ours) && (errno == EPERM || errno == ENOSYS))
      GTEST_SKIP();
    ASSERT_EQ(elements(ours), elements(theirs)) << trial;
    ASSERT_EQ(std::ranges::count(target, -1), std::ssize(target) - ours.size()) << trial;
  }
}

TEST(PeerMemory, AMissingBlockOrOneOfAnotherSizeIsRefused) {
  std::array<float, 4> memory{};
  const View ours = View::dense(memory.data(), DType::float32, {2});
  EXPECT_FALSE(read_peer_memory(getpid(), View::dense(nullptr, DType::float32, {2}), ours));
  EXPECT_FALSE(read_peer_memory(getpid(), View::dense(&memory[2], DType::float32, {1}), ours));
}

}  // namespace
}  // namespace distop
