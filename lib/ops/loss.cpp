#include "ops/families.hpp"

namespace distop {
namespace {

struct Loss {
  const char* name;
  const char* summary;
  Formula value;
  Formula slope;
  FillKind x_fill;
  FillKind target_fill;
};

Op describe(const OpRequest& request, const Loss& loss) {
  Op op;
  op.loops = request.shape(!request.inputs[0].shape && request.inputs[1].shape ? 1 : 0);
  const std::string& reduction = request.params["reduction"].word;
  Index count = reduction == "mean" ? volume(op.loops) : 1;
  if (reduction == "batchmean" && !op.loops.empty()) count = op.loops[0];
  if (count == 0)
    request.mismatch(0, "there is nothing to average in shape {}.", to_text(op.loops));
  const double factor = 1 / static_cast<double>(count);

  op.operands.assign(3, Operand::along(op.loops, counting(op.loops.size())));
  op.operands[0].fill = loss.x_fill;
  op.operands[1].fill = loss.target_fill;
  op.operands[1].differentiable = false;
  if (reduction != "none") op.operands[2] = {};
  op.forward = {map_kernel("loss", loss.value, 2, {0, 1}, {factor})};
  op.backward = {map_kernel("loss gradient", loss.slope, grad(0), {0, 1, grad(2)}, {factor})};
  return op;
}

}  // namespace

Family loss_ops() {
  using enum Formula;
  using enum FillKind;
  Family family;
  for (const Loss& loss : {
           Loss{"l1_loss", "|x - target|", l1, l1_grad, normal, normal},
           Loss{"mse_loss", "(x - target)^2", mse, mse_grad, normal, normal},
           Loss{"poisson_nll_loss", "exp(x) - target x", poisson, poisson_grad, normal, positive},
           Loss{"bce_loss", "binary cross-entropy of probabilities", bce, bce_grad, probability,
                probability},
           Loss{"bce_with_logits_loss", "binary cross-entropy of logits", bce_logits,
                bce_logits_grad, normal, probability},
           Loss{"kl_div_loss", "target (log(target) - x)", kl_div, kl_div_grad, normal,
                probability},
       }) {
    Words reductions = {"mean", "sum", "none"};
    if (loss.value == kl_div) reductions.emplace_back("batchmean");
    family.push_back(
        {loss.name,
         loss.summary,
         {{"reduction", ParamKind::choice, "\"mean\"", "how the elements combine", 0, reductions}},
         always({"x", "target"}),
         [loss](const OpRequest& request) { return describe(request, loss); },
         R"("inputs": {"x": {"shape": [7, 5], "partition": [2, 2]}})"});
  }
  return family;
}

}  // namespace distop
