#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>

#include "core/dims.hpp"

// Getting large tensors from memory and back at its full rate.
namespace distop::cpu {

constexpr Index cache_line = 64;
constexpr Index streamed_bytes = 1 << 22;  // a result this large would leave the caches anyway

// Arithmetic leaves the processor too little room to look far ahead by itself.
template <Index Count, typename T>
[[gnu::always_inline]] inline void prefetch_after(const T* elements) {
  constexpr Index distance = 4096;
  for (Index at = 0; at < Count * Index{sizeof(T)}; at += cache_line)
    __builtin_prefetch(reinterpret_cast<const char*>(elements) + distance + at);
}

inline bool starts_a_line(const void* data) {
  return reinterpret_cast<std::uintptr_t>(data) % cache_line == 0;
}

// Writes whole lines past the caches. An ordinary store would first read the line that it
// overwrites.
template <typename T>
[[gnu::always_inline]] inline void stream_out(const T* values, Index count, T* to) {
#ifdef __SSE2__
  const auto* from = reinterpret_cast<const __m128i*>(values);
  auto* target = reinterpret_cast<__m128i*>(to);
  for (Index line = 0; line < count * Index{sizeof(T)} / cache_line; ++line) {
    for (Index i = 4 * line; i < 4 * line + 4; ++i) _mm_stream_si128(target + i, from[i]);
  }
#else
  std::copy_n(values, count, to);
#endif
}

// Before another thread may read what was streamed.
inline void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace distop::cpu
