#pragma once

#include "reference/engine/reference_op.hpp"
#include "reference/engine/statistics.hpp"

namespace distop::reference {

// What Numbers are to be computed in.
Precision precision_of_formulas(const Query& query);
// `numbers` as a tile of what `query` asks for, within the scope in which they were computed.
Estimate estimate_of(const Query& query, const Dims& shape, const Numbers& numbers);
Estimate estimate_of(const Query& query, const Dims& shape, const NumberRow& row);

}  // namespace distop::reference
