#pragma once

#include "check/allclose.hpp"

// What a comparison could have seen. A pass that zeros would have got too says nothing.
namespace distop {

// Of one tile, apart from the count of finite elements, which depends on the subject's.
Sensitivity sensitivity_of(const reference::Estimate& want, const Closeness& closeness);

// Gives each allclose of a case its resolution, and says which passes are inconclusive.
void assess(std::vector<Check>& checks);

}  // namespace distop
