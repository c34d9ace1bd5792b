#pragma once

#include <functional>

#include "fuzz/sizes/space.hpp"

namespace distop {

// The simplest valid case that it can reach from `failing` while `fails` stays true. Its data is
// that of a number below `numbers`. It asks about each case once, and stops when `may_go_on` is
// false.
Draw shrink_sizes(const Space& space, Draw failing, Index numbers,
                  const std::function<bool(const Draw&)>& fails,
                  const std::function<bool()>& may_go_on);

}  // namespace distop
