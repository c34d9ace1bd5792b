#include "kernels/pool.hpp"

#include <algorithm>
#include <bit>

#include "core/error.hpp"
#include "core/text.hpp"

namespace distop {

Buffer Pool::take(Index bytes) {
  // Few sizes mean much reuse: powers of two while small, then whole 2 MiB pages.
  constexpr Index page = 2 << 20;
  const auto small = std::bit_ceil(static_cast<std::uint64_t>(std::clamp<Index>(bytes, 256, page)));
  const Index size = bytes <= page ? static_cast<Index>(small) : ceil_div(bytes, page) * page;
  for (auto fit = spare_.lower_bound(size); fit != spare_.end() && fit->first <= size * 5 / 4;
       ++fit) {
    if (fit->second.empty()) continue;
    Buffer buffer(fit->second.back(), {this, fit->first});
    fit->second.pop_back();
    return buffer;
  }
  void* memory = acquire_(size);
  if (memory == nullptr) {
    trim(0);
    memory = acquire_(size);
  }
  if (memory == nullptr) {
    fail(Code::runtime, "", "out of {} memory: cannot allocate {}. Use a smaller shape.", place_,
         bytes_text(static_cast<double>(size)));
  }
  return {static_cast<std::byte*>(memory), {this, size}};
}

void Pool::trim(Index bytes) {
  for (auto& [size, pieces] : spare_) {
    for (; std::ssize(pieces) * size > bytes; pieces.pop_back()) release_(pieces.back());
    bytes -= std::ssize(pieces) * size;
  }
  std::erase_if(spare_, [](const auto& sized) { return sized.second.empty(); });
}

}  // namespace distop
