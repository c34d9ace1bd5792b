#pragma once

#include <array>
#include <limits>
#include <string_view>

namespace distop {

// How the summands of a partial tensor combine.
enum class Reduce { sum, avg, max, min, logsumexp };

constexpr std::array<std::string_view, 5> reduce_names = {"sum", "avg", "max", "min", "logsumexp"};

constexpr std::string_view name_of(Reduce reduce) { return reduce_names[static_cast<int>(reduce)]; }

constexpr bool adds(Reduce reduce) { return reduce == Reduce::sum || reduce == Reduce::avg; }

constexpr double neutral_of(Reduce reduce) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (adds(reduce)) return 0;
  return reduce == Reduce::min ? infinity : -infinity;
}

}  // namespace distop
