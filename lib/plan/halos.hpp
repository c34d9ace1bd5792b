#pragma once

#include <vector>

#include "plan/op.hpp"
#include "plan/plan.hpp"

// The halos of a plan, as its reports show them.
namespace distop {

// For a window op's input: how far what a rank reads reaches beyond its block, and beyond the
// tensor.
struct Halo {
  Block needs;
  Dims before;
  Dims after;
  Dims padding_before;
  Dims padding_after;
};

Halo halo_at(const Layout& layout, const Reach& reach, Index position);

// Whether the input or the work is in pieces along a dimension that the op's windows slide along.
// What a rank reads is then no block with a rim.
bool slides_along_pieces(const Layout& input, const Layout& work, const Operand& operand);

// By dimension, the widest halo of any rank; and the most that a window could make it.
Dims widths_of_halos(const Layout& input, const Layout& needs);
Dims widths_of_windows(const Layout& input, const Operand& operand);

Dims wrapped_dims(const Operand& operand);
// By dimension of its first input that has any: the widest halo that a step's windows need.
Dims halo_of(const Plan& plan, const Step& step);
// An input of a step, with the reach that this step has.
Tensor as_read(const Plan& plan, const Use& input);

struct Send {
  Index to;
  std::vector<Span> spans;  // global
};

// What other ranks get from a block of a window op's input.
std::vector<Send> sends_at(const Tensor& tensor, Index position);

}  // namespace distop
