#pragma once

#include "reference/engine/multilinear.hpp"

namespace distop::reference {

// A linear op on rank-wise tensors. It has a term for each pair of members in a group, so those are
// made for one array at a time.
struct BetweenMembers {
  // Of y, or of x for its gradient.
  struct Side {
    std::function<std::vector<Term>(Index array)> terms_of;
    // By array: the first that has the very same result, as all have after an all-reduce.
    std::vector<Index> first_alike;
  };

  Form y;
  Side output;
  Side gradient;
};

std::unique_ptr<ReferenceOp> make_reference(const Problem& problem, BetweenMembers definition);

}  // namespace distop::reference
