#pragma once

#include <numeric>
#include <random>

#include "scenario/json.hpp"

namespace distop {

// Not the standard distributions, which differ between standard libraries.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  Index between(Index least, Index most) {
    return least + static_cast<Index>(random_() % (most - least + 1));
  }
  bool chance(int percent) { return between(0, 99) < percent; }
  template <typename List>
  typename List::const_reference pick(const List& list) {
    return list[between(0, std::ssize(list) - 1)];
  }
  std::vector<Index> shuffled(Index count) {
    std::vector<Index> values(count);
    std::iota(values.begin(), values.end(), 0);
    for (Index i = count - 1; i > 0; --i) std::swap(values[i], values[between(0, i)]);
    return values;
  }

 private:
  std::mt19937_64 random_;
};

inline Json list_of(const Dims& dims) { return std::vector<Index>(dims.begin(), dims.end()); }

}  // namespace distop
