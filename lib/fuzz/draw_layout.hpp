#pragma once

#include "fuzz/dice.hpp"

// Layouts by chance, as the members of a tensor, in any of the ways to write them.
namespace distop {

// Its axes may have names.
Json draw_mesh(Dice& dice);
// For a collective's operand.
Json draw_rank_grid(Dice& dice);
Json draw_partition(Dice& dice, const Dims& shape);
// `case_mesh` serves where it draws no mesh of its own. It is partial only by one of `reductions`.
Json draw_layout(Dice& dice, const Dims& shape, const Json& case_mesh, const Words& reductions);

}  // namespace distop
