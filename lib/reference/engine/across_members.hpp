#pragma once

#include "reference/engine/reference_op.hpp"

namespace distop::reference {

// The arrays of a rank-wise tensor, by group.
using Groups = std::vector<std::vector<Index>>;

// Each member gets, element by element, its group's maximum, or with a sign of -1 its minimum.
std::unique_ptr<ReferenceOp> extreme_across_members(const Problem& problem, Groups groups,
                                                    double sign);

}  // namespace distop::reference
