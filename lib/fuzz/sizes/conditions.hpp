#pragma once

#include "fuzz/sizes/space.hpp"

namespace distop {

struct Evidence {
  std::vector<Draw> passed;  // these two as they were drawn
  std::vector<Draw> failed;
  // Those that were derived from a failure. They resemble each other, so they can only refute.
  std::vector<Draw> shrunk;
};

// What the failing cases share and chance does not explain, such as "tp does not divide k". Empty
// if nothing is clear.
std::string shared_conditions(const Space& space, const Evidence& evidence);

}  // namespace distop
