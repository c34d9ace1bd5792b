#pragma once

#include <map>
#include <optional>

#include "core/text.hpp"

namespace distop {

constexpr Index default_cases = 100;
constexpr Index default_ranks = 4;
constexpr Index most_processes = 64;  // of one case, unless --ranks allows more

struct SearchOptions {
  Index cases = default_cases;
  std::optional<Index> ranks;                // of the largest mesh
  std::map<std::string, std::string> fixed;  // by --sizes
  std::uint64_t seed = 0;
  double timeout = 30;  // in seconds, for each pass
  double seconds_to_shrink = 30;
  bool keep_going = false;  // after a failure
  bool cuda = false;
  bool tf32 = false;
};

}  // namespace distop
