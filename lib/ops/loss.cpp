#include "ops/families.hpp"

namespace distop {
namespace {

struct Loss {
  const char* name;
  const char* summary;
  Formula value;
  Formula gradient;
  Domain::Kind x_domain = Domain::real;
  Domain::Kind target_domain = Domain::real;
  Words reductions = {"mean", "sum", "none"};
};

Op describe_loss(const OpRequest& request, const Loss& loss) {
  Op op;
  op.loops = request.shape(!request.inputs[0].shape && request.inputs[1].shape ? 1 : 0);
  const std::string& reduction = request.params["reduction"].word;
  Index count = reduction == "mean" ? volume(op.loops) : 1;
  if (reduction == "batchmean" && !op.loops.empty()) count = op.loops[0];
  if (count == 0)
    request.mismatch(0, "there is nothing to average in shape {}.", to_text(op.loops));
  const double factor = 1 / static_cast<double>(count);

  const int x = op.add(Operand::along_all(op.loops));
  const int target = op.add(Operand::along_all(op.loops));
  const int y = op.add(reduction == "none" ? Operand::along_all(op.loops) : Operand());
  op.operands[x].domain.kind = loss.x_domain;
  op.operands[target].domain.kind = loss.target_domain;
  op.operands[target].differentiable = false;
  op.forward = {map_kernel("loss", loss.value, y, {x, target}, {factor})};
  op.backward = {
      map_kernel("loss gradient", loss.gradient, grad(x), {x, target, grad(y)}, {factor})};
  return op;
}

}  // namespace

Family loss_ops() {
  const std::vector<Loss> losses = {{.name = "l1_loss",
                                     .summary = "|x - target|",
                                     .value = Formula::l1,
                                     .gradient = Formula::l1_grad},
                                    {.name = "mse_loss",
                                     .summary = "(x - target)^2",
                                     .value = Formula::mse,
                                     .gradient = Formula::mse_grad},
                                    {.name = "poisson_nll_loss",
                                     .summary = "exp(x) - target x",
                                     .value = Formula::poisson,
                                     .gradient = Formula::poisson_grad,
                                     .target_domain = Domain::positive},
                                    {.name = "bce_loss",
                                     .summary = "binary cross-entropy of probabilities",
                                     .value = Formula::bce,
                                     .gradient = Formula::bce_grad,
                                     .x_domain = Domain::probability,
                                     .target_domain = Domain::probability},
                                    {.name = "bce_with_logits_loss",
                                     .summary = "binary cross-entropy of logits",
                                     .value = Formula::bce_logits,
                                     .gradient = Formula::bce_logits_grad,
                                     .target_domain = Domain::probability},
                                    {.name = "kl_div_loss",
                                     .summary = "target (log(target) - x)",
                                     .value = Formula::kl_div,
                                     .gradient = Formula::kl_div_grad,
                                     .target_domain = Domain::probability,
                                     .reductions = {"mean", "sum", "none", "batchmean"}}};
  Family family;
  for (const Loss& loss : losses) {
    family.push_back(
        {.name = loss.name,
         .summary = loss.summary,
         .params = {{"reduction", ParamKind::choice, "\"mean\"", "how the elements combine", 0,
                     loss.reductions}},
         .signature = always_as({.inputs = {"x", "target"}, .rest = Rest::target}),
         .describe = [loss](const OpRequest& request) { return describe_loss(request, loss); },
         .example = R"("inputs": {"x": {"shape": [7, 5], "partition": [2, 2]}})"});
  }
  return family;
}

}  // namespace distop
