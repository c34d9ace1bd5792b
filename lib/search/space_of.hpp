#pragma once

#include "fuzz/sizes/space.hpp"
#include "search/declaration.hpp"
#include "search/options.hpp"

namespace distop {

// The names that --sizes may fix.
Words fixable_names(const Declaration& declaration);

// The cases to draw from. It adds to `warnings` what is declared and will never be drawn.
Space space_of(const Declaration& declaration, const SearchOptions& options, Words& warnings);

}  // namespace distop
