#pragma once

#include "check/allclose.hpp"

// What a comparison could have seen. A pass that zeros would have got too says nothing.
namespace distop {

// Of one tile, apart from the counts, which depend on the subject. It cannot hold more than
// `largest`.
Sensitivity sensitivity_of(const reference::Estimate& want, const Closeness& closeness,
                           double largest);

// Gives each allclose of a case its resolution, and says which passes are inconclusive.
void assess(std::vector<Check>& checks);

}  // namespace distop
