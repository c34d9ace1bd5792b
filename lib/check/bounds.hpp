#pragma once

#include "plan/plan.hpp"
#include "reference/engine/reference_op.hpp"

// What the bound on a result depends on besides its terms: the dtype, the hardware, and the ranks.
namespace distop {

// What is known of how a subject computes.
struct Arithmetic {
  bool on_gpu = false;  // so 16-bit products run on tensor cores
  bool tf32 = false;
  bool foreign = false;  // it is another program
};

// A gradient with a dtype of its own is made in its tensor's, and then converted. So each of the
// two may limit it.
struct Limits {
  DType digits;  // the one that rounds more
  DType range;   // the one that overflows first
};
Limits gradient_limits(const Tensor& tensor);

// Of an output of a step, or of the gradient that it gives an input.
reference::Precision precision_of(const Plan& plan, const Arithmetic& arithmetic, int step,
                                  const Use& use, bool is_gradient);
// That of a reference which runs on the backend's kernels: in float32 or float64, and never in
// TF32.
reference::Precision precision_of_backend(DType dtype);

// An input's summands of a sum are made to add up exactly. Any other partial tensor is known only
// by combining its blocks, which may round.
bool rounds_when_combined(const Tensor& tensor);

// Whether the kernels of a step get a sum of this input that may differ from the exact one.
bool arrives_rounded(const Plan& plan, const Use& input);

void widen(reference::Estimate& estimate, const std::vector<double>& extra);
// For a result that is converted to a dtype which lacks some of its digits.
void allow_for_rounding(reference::Estimate& estimate, DType dtype);
// An average is scaled up to be held, and down again.
void allow_for_average(reference::Estimate& estimate, const Layout& layout, DType dtype);
// A gradient from its terms, of which there is at least one.
reference::Estimate sum_of(std::vector<reference::Estimate> parts, const Limits& limits);

}  // namespace distop
