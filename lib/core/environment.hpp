#pragma once

#include <cstdlib>
#include <string>

namespace distop {

// Empty if the variable is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets it by then
  return value == nullptr ? "" : value;
}

}  // namespace distop
