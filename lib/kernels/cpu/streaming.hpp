#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>

#include "core/dtype.hpp"
#include "kernels/cpu/vector_math.hpp"

// Getting large tensors from memory and back at its full rate.
namespace distop::cpu {

constexpr Index cache_line = 64;

// Arithmetic leaves the processor too little room to look far ahead by itself.
template <Index Count, Index Distance = 4096, typename T>
[[gnu::always_inline]] inline void prefetch_after(const T* elements) {
  for (Index at = 0; at < Count * Index{sizeof(T)}; at += cache_line)
    __builtin_prefetch(reinterpret_cast<const char*>(elements) + Distance + at);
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

// Writes values as they are made. It fetches, computes and stores one vector at a time, since only
// then does the arithmetic run while memory is busy.
template <typename T>
class VectorWriter {
 public:
  explicit VectorWriter(bool streams) : streams_(streams) {}

  // `count` is in whole vectors. It fetches what follows the `inputs`, which lie as `to` does.
  template <std::size_t Count, typename Value>
  [[gnu::always_inline]] void write(T* to, Index count, std::array<const T*, Count> inputs,
                                    Value value_at) {
#pragma GCC unroll 1
    for (Index first = 0; first < count; first += vector_length) {
      for (const T* input : inputs) prefetch_after<vector_length>(input + first);
      alignas(cache_line) std::array<T, vector_length> values;
#pragma omp simd
      for (Index lane = 0; lane < vector_length; ++lane) {
        values[lane] = value_at(first + lane);
        nans_[lane] += values[lane] * 0;  // zero, unless the value is not finite
      }
      if (streams_) {
        stream_out(values.data(), vector_length, to + first);
      } else {
        std::copy_n(values.data(), vector_length, to + first);
      }
    }
  }

  [[gnu::always_inline]] bool all_were_finite() const {
    BitsOf<T> nans = 0;
    for (const T lane : nans_) nans |= same_bits<BitsOf<T>>(lane);
    return nans == 0;
  }

 private:
  bool streams_;
  alignas(cache_line) std::array<T, vector_length> nans_{};
};

// Before another thread may read what was streamed.
inline void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace distop::cpu
