#pragma once

#include <vector>

#include "ops/families.hpp"

// What the ops with sliding windows share.
namespace distop {

struct Windows {
  std::vector<Window> along;
  Dims after;  // the padding on the far side

  int size() const { return after.size(); }
  Dims kernel() const;
};

// From `kernel` and the parameters `stride`, `dilation` and `padding`. With no `stride`, it is the
// kernel.
Windows read_windows(const Params& params, const Dims& kernel);
Dims read_integers(const Params& params, std::string_view name, int count);

// How many windows fit along the last dimensions of the first input. Refuses the case if none does.
Dims count_windows(const OpRequest& request, const Windows& windows, bool ceil_mode = false);

// An operand whose last dimensions are read through `windows`, by the loops from `first_loop` on.
void read_through(Operand& operand, const Dims& shape, const Windows& windows, int first_loop,
                  const PadModes& modes = {});

// Adds to `stencil`'s last row the taps of one output along dimension d, counted from the start of
// `inputs`.
using AddTaps = std::function<void(int d, Index output, Range inputs, Stencil& stencil)>;

// Both kernels of a linear op from x to y that acts on each spatial dimension by itself. If
// an output may have many `taps` along some, `add_taps` must leave out those beyond `inputs`.
void add_separable_kernels(Op& op, const std::string& name, const AddTaps& add_taps, double flops,
                           const Dims& taps = {});

ParamInfo kernel_param();
ParamInfo stride_param(std::string fallback);
ParamInfo dilation_param();

}  // namespace distop
