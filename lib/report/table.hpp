#pragma once

#include "core/text.hpp"

namespace distop {

// Columns as wide as their longest cell. `alignment` has < or > for each. The first row has the
// headings, and a column that is empty below it is left out.
std::string table_text(const std::vector<Words>& rows, std::string_view alignment);

std::string ms_text(double seconds);

}  // namespace distop
