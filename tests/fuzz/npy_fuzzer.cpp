// Any bytes, read as a .npy file, give a whole array or an Error, and nothing else.
#include <cstdlib>

#include "core/error.hpp"
#include "core/npy.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    const distop::Array array = distop::parse_npy({data, size}, "fuzz.npy");
    if (array.size() != volume(array.shape)) std::abort();
  } catch (const distop::Error&) {
    return 0;
  }
  return 0;
}
