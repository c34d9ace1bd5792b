#pragma once

#include <vector>

#include "layout/move.hpp"
#include "plan/op.hpp"

// Layout inference. The *work* is a layout whose dimensions are an op's loops.
namespace distop {

struct Claim {
  const Operand* operand;
  const Layout* layout;
};

// The work on the largest of the claims' meshes, cut as the tensors on that mesh are cut. Earlier
// claims win conflicts. With no claim it is on rank 0.
Layout infer_work(const Op& op, const std::vector<Claim>& claims);

// The work as a scenario states it.
Layout stated_work(const Op& op, const LayoutRequest& request);

// Whether an operand's dimension is read at other indices than those of its loop.
bool slides(const Operand& operand, int d, const Dims& loops);
// The work as the kernels do it: a loop in pieces is cut plainly if they need one range of it.
LayoutPtr work_of_kernels(const Op& op, const LayoutPtr& work);

// The blocks that the kernels touch in that work: grown by halos, and perhaps overlapping.
Layout touched_layout(const Layout& work, const Operand& operand);
// The same before padding is accounted for, so that spans may overhang the tensor.
Layout reached_layout(const Layout& work, const Operand& operand);
// What a tensor gets if the scenario gives it no layout. It keeps the pieces of `work`.
Layout natural_layout(const Layout& work, const Operand& operand);

// `layout` as `kernel` leaves it in `slot`: partial where the kernel reduces a loop that is cut.
Layout as_written(Layout layout, const Layout& work, const Op& op, const Kernel& kernel, Slot slot);

}  // namespace distop
