#pragma once

#include <vector>

#include "layout/cut.hpp"

// Where the parts of two cuts of one dimension meet.
namespace distop {

// Equal runs that two spans share, by their places in each.
struct Piece {
  struct Side {
    Index offset = 0;
    Index step = 0;  // from one run to the next
  };

  Side from;
  Side to;
  Index length = 0;
  Index repeats = 1;
};

struct Pieces {
  struct Link {
    Index partner;  // the other cut's part
    Index piece;    // in `all`
  };
  using Links = std::vector<std::vector<Link>>;  // by part

  std::vector<Piece> all;
  // Both list the pieces of a pair of parts in the same order.
  Links incoming;
  Links outgoing;
};

// Each span of `to` keeps its own places, and gets nothing from the others.
Pieces pieces_in_place(const Cut& to);
Pieces pieces_between(const Cut& from, const Cut& to);

}  // namespace distop
