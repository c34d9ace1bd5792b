#pragma once

#include <map>

#include "reference/engine/sums.hpp"

namespace distop::reference {

// Adds the terms of an op in which only the largest element of each window of x counts: the first
// of equal ones, or the last NaN.
class Selection {
 public:
  // The choices of windows with more than `many` elements are kept, since many tiles ask for them.
  Selection(const Term& term, const Query& query, Index many)
      : term_(&term), query_(&query), many_(many) {}

  // `boxes` hold whole windows.
  void add(Sums& sums, const Boxes& boxes, const Box& tile);

 private:
  // For each output, the offset in x's box; or none.
  std::vector<Index> choose(const Boxes& boxes);

  const Term* term_;
  const Query* query_;
  Index many_;
  std::map<std::vector<Index>, std::vector<Index>> kept_;  // by y's box
  Factor x_;
  Factor other_;  // dy, or the direction
};

}  // namespace distop::reference
