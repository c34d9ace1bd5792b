#pragma once

#include "plan/plan.hpp"

namespace distop {

// A box of one rank's block, and where its elements lie on the host.
struct BlockPart {
  ValueId value;
  Index position;
  Box box;         // within the block
  double* values;  // in row-major order
};

}  // namespace distop
