#pragma once

#include <stdexcept>
#include <string_view>

namespace distop {

// A mistake in distop itself. It is no Error, so no code that expects a case to be refused, such as
// the fuzzer's, can take it for one.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

[[noreturn, gnu::cold]] void throw_internal_error(std::string_view what, const char* file,
                                                  int line);

}  // namespace distop

// Both hold in every build, but not in a GPU's code, which cannot throw. `broken` says what went
// wrong, and is evaluated only then.
#ifdef __CUDA_ARCH__
#define DISTOP_ASSERT(invariant, broken) static_cast<void>(0)
#define DISTOP_UNREACHABLE() __builtin_unreachable()
#else
#define DISTOP_ASSERT(invariant, broken) \
  ((invariant) ? static_cast<void>(0) : ::distop::throw_internal_error(broken, __FILE__, __LINE__))
// For the end of a function whose switch returns in every case.
#define DISTOP_UNREACHABLE() \
  ::distop::throw_internal_error("a switch lacks a case", __FILE__, __LINE__)
#endif
