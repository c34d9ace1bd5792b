#pragma once

#include <vector>

#include "plan/plan.hpp"

// The halos of a plan, as its reports show them.
namespace distop {

// For a window op's input: how far what a rank reads reaches beyond its block, and beyond the
// tensor.
struct Halo {
  Box needs;
  Dims before;
  Dims after;
  Dims padding_before;
  Dims padding_after;
};

Halo halo_at(const Layout& layout, const Reach& reach, Index position);

struct Send {
  Index to;
  Box box;  // global
};

// What other ranks get from a block of a window op's input.
std::vector<Send> sends_at(const Tensor& tensor, Index position);

}  // namespace distop
