#pragma once

#include "core/dims.hpp"
#include "core/environment.hpp"

namespace distop::cpu {

// The size of a core's second cache, as the kernels take it. It is not the machine's own, since it
// decides the order of sums. With a tiny one, small tests take the paths of large tensors.
inline Index cache_bytes() {
  static const Index bytes = environment("DISTOP_TINY_CACHE").empty() ? 1 << 20 : 256;
  return bytes;
}

// A result that outgrows them is streamed, and its slabs are taken from the end.
inline bool outgrows_caches(Index bytes) { return bytes >= 4 * cache_bytes(); }

}  // namespace distop::cpu
