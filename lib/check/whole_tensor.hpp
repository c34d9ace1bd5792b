#pragma once

#include <map>

#include "check/expected/hidden_values.hpp"

namespace distop {

// Tests a result's error as a whole. An element's bound has to cover the rarest luck in millions,
// but over a tensor rounding mostly cancels. So a fault that stays within every bound still shows
// in the error's size, or in its bias: its component along the right result.
//
// Each replica is tested by itself, and so is each member of a rank-wise tensor. One judge must see
// all tiles.
class WholeTensorTest {
 public:
  // `hidden` may be null. Unless the operands vary, errors may be equal in all elements.
  WholeTensorTest(const BlockMap& map, const Allowance* hidden, bool operands_vary)
      : map_(&map), hidden_(hidden), operands_vary_(operands_vary), arrays_(map.arrays()) {}

  // Once for each tile, before its parts. `want` has the bounds of its own step alone.
  void expect(const reference::Patch& tile, const reference::Estimate& want, DType dtype);
  void add_part(const reference::Patch& tile, const Block& part, const CombinedBlock& block,
                const reference::Estimate& want);
  // Adds its verdict, and what it could see, to that of the elements.
  void finish(Check& check) const;

 private:
  // Sums over the elements, named for their terms.
  struct Expected {
    long double value_squares = 0;
    long double random_squares = 0;
    long double alike_squares = 0;
    long double random_along_squares = 0;
    long double alike_along = 0;
    double largest_random = 0;
  };
  struct Found {
    long double error_squares = 0;
    long double error_along = 0;
  };
  struct Allowed {
    long double size;
    long double along;  // of the inner product with the right result
  };

  Allowed allowed_in(Index array) const;

  const BlockMap* map_;
  const Allowance* hidden_;
  bool operands_vary_;
  std::vector<bool> counts_;  // by element of the current tile
  std::vector<Expected> arrays_;
  std::map<std::pair<Index, Index>, Found> found_;  // by array and replica
  std::optional<Mismatch> farthest_;                // in shares of its bound
};

// Whether the values are many and different enough to round independently.
bool vary(std::span<const double> values);

}  // namespace distop
