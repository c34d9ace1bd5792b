#pragma once

#include <vector>

#include "layout/layout.hpp"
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

// The blocks that the kernels touch: grown by halos, and perhaps overlapping.
Layout touched_layout(const Layout& work, const Operand& operand);
// The same before padding is accounted for, so that spans may overhang the tensor.
Layout reached_layout(const Layout& work, const Operand& operand);
// The tiling that a tensor gets if the scenario gives it no layout.
Layout natural_layout(const Layout& work, const Operand& operand);

// `layout` as `kernel` leaves it in `slot`: partial where the kernel reduces a loop that is cut.
Layout as_written(Layout layout, const Layout& work, const Op& op, const Kernel& kernel, Slot slot);

}  // namespace distop
