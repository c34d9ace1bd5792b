#include "ops/families.hpp"

namespace distop {
namespace {

Dims reduced_axes(const Params& params, int ndim) {
  const Dims axes = params.has("axis") ? distinct_axes(params, "axis", std::max(ndim, 1)) : Dims();
  return axes.empty() || params["reduce_all"].flag() ? counting(ndim) : axes;
}

// The gradient of max, min and logsumexp needs the result over all ranks, not only this rank's.
void add_reduction_gradient(Op& op, int x, int y, Reduce reduce, double factor) {
  if (reduce == Reduce::sum) {
    op.backward = {map_kernel("spread dy", Formula::mul, grad(x), {grad(y)}, {factor})};
    return;
  }
  const int whole = op.add_statistic(std::string(name_of(reduce)), op.operands[y], reduce);
  op.backward = {map_kernel("reduce again", Formula::identity, whole, {x}, {}, reduce)};
  if (reduce == Reduce::logsumexp) {
    op.backward.push_back(
        map_kernel("weigh dy", Formula::logsumexp_grad, grad(x), {x, whole, grad(y)}));
    return;
  }
  const int ties = op.add_statistic("count of ties", op.operands[y]);
  op.backward.push_back(map_kernel("count ties", Formula::equal, ties, {x, whole}));
  op.backward.push_back(map_kernel("share dy among the ties", Formula::extreme_grad, grad(x),
                                   {x, whole, grad(y), ties}));
}

Op describe_reduction(const OpRequest& request, Reduce reduce) {
  Op op;
  op.loops = request.shape(0);
  const Dims axes = reduced_axes(request.params, op.loops.size());
  Dims kept;
  double count = 1;
  for (int d = 0; d < op.loops.size(); ++d) {
    if (axes.contains(d)) count *= static_cast<double>(op.loops[d]);
    if (!axes.contains(d) || request.params["keep_dim"].flag()) {
      kept.push_back(axes.contains(d) ? -1 : d);
    }
  }
  if (count == 0 && reduce != Reduce::sum && reduce != Reduce::logsumexp) {
    request.mismatch(0, "there is nothing to reduce in shape {}.", to_text(op.loops));
  }
  const double factor = reduce == Reduce::avg ? 1 / count : 1;
  const Reduce combine = adds(reduce) ? Reduce::sum : reduce;
  const int x = op.add(Operand::along_all(op.loops));
  const int y = op.add(Operand::along(op.loops, kept));
  op.operands[y].reduce = combine;
  op.forward = {map_kernel("reduce", Formula::mul, y, {x}, {factor}, combine)};
  add_reduction_gradient(op, x, y, combine, factor);
  return op;
}

OpInfo reduction(std::string name, std::string summary, Reduce reduce, Words aliases = {}) {
  return {
      .name = std::move(name),
      .aliases = std::move(aliases),
      .summary = std::move(summary),
      .params = {{"axis", ParamKind::axes, "", "the dimensions to reduce; by default all"},
                 {"keep_dim", ParamKind::flag, "false", "whether they stay, with length 1"},
                 {"reduce_all", ParamKind::flag, "false", "reduce all, whatever axis says"}},
      .signature = always({"x"}),
      .describe =
          [reduce](const OpRequest& request) { return describe_reduction(request, reduce); },
      .example =
          R"("params": {"axis": 1}, "inputs": {"x": {"shape": [4, 7], "partition": [1, 3]}})",
      .takes = reduce == Reduce::sum ? Takes::numbers : Takes::floats,
      .masks = reduce == Reduce::max || reduce == Reduce::logsumexp ? Masks::vanish : Masks::spoil};
}

}  // namespace

Family reduction_ops() {
  return {
      reduction("sum", "the sum over axes", Reduce::sum),
      reduction("mean", "the mean over axes", Reduce::avg),
      reduction("max", "the maximum over axes; ties share the gradient", Reduce::max, {"amax"}),
      reduction("min", "the minimum over axes; ties share the gradient", Reduce::min, {"amin"}),
      reduction("logsumexp", "log(sum(exp(x))) over axes, without overflow", Reduce::logsumexp)};
}

}  // namespace distop
