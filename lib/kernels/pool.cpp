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
  if (const auto fit = spare_.lower_bound(size);
      fit != spare_.end() && fit->first <= size * 5 / 4) {
    Buffer buffer(fit->second, {this, fit->first});
    spare_.erase(fit);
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
  auto piece = spare_.begin();
  for (Index kept = 0; piece != spare_.end() && kept + piece->first <= bytes; ++piece) {
    kept += piece->first;
  }
  for (; piece != spare_.end(); piece = spare_.erase(piece)) release_(piece->second);
}

}  // namespace distop
