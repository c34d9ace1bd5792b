#include "ops/families.hpp"

// Ops that scale x by statistics of its rows. A cut row stays cut: only the statistics travel.
namespace distop {
namespace {

Op describe_softmax(const OpRequest& request) {
  Op op;
  op.loops = request.shape(0, 1);
  Dims rows = counting(op.loops.size());
  const int x = op.add(Operand::along(op.loops, rows));
  const int y = op.add(Operand::along(op.loops, rows));
  rows[axis_of(request.params, "axis", op.loops.size())] = -1;
  const int total =
      op.add_statistic("logsumexp", Operand::along(op.loops, rows), Reduce::logsumexp);
  const int dot = op.add_statistic("sum of y dy", Operand::along(op.loops, rows));
  op.forward = {map_kernel("logsumexp", Formula::identity, total, {x}, {}, Reduce::logsumexp),
                map_kernel("softmax", Formula::softmax, y, {x, total}, {1})};
  op.backward = {
      map_kernel("sum y dy", Formula::softmax, dot, {x, total, grad(y)}),
      map_kernel("softmax gradient", Formula::softmax_grad, grad(x), {x, total, grad(y), dot})};
  return op;
}

// The operands of a normalisation. Without `affine`, w and b are the constants 1 and 0.
struct Norm {
  static constexpr int x = 0;
  static constexpr int w = 1;
  static constexpr int b = 2;

  bool affine;
  double eps;
  int y = 0;
  int mean = 0;
  int variance = 0;

  Kernel with_w(std::string name, Formula formula, Slot result, std::vector<Slot> arguments,
                std::vector<double> constants) const {
    if (affine) {
      arguments.emplace_back(w);
    } else {
      constants.insert(constants.begin(), 1);
    }
    return map_kernel(std::move(name), formula, result, std::move(arguments), std::move(constants));
  }

  void add_normalize(Op& op) const {
    op.forward.push_back(
        affine ? map_kernel("normalize", Formula::normalize, y, {x, mean, variance, w, b}, {eps})
               : map_kernel("normalize", Formula::normalize, y, {x, mean, variance}, {1, 0, eps}));
    if (!affine) return;
    op.backward.push_back(map_kernel("weight gradient", Formula::normalized_dot, grad(w),
                                     {x, mean, variance, grad(y)}, {1, eps, 1}));
    op.backward.push_back(map_kernel("bias gradient", Formula::identity, grad(b), {grad(y)}));
  }

  // Each rank adds its elements' share of the whole count, which weighs uneven blocks rightly. The
  // variance is taken about the finished mean, so nothing cancels.
  void add_with_statistics(Op& op, const Operand& row, double count) {
    mean = op.add_statistic("mean", row);
    variance = op.add_statistic("variance", row);
    const int shift = op.add_statistic("mean of dy", row);
    const int slope = op.add_statistic("mean of dy y", row);
    op.forward = {
        map_kernel("mean", Formula::mul, mean, {x}, {1 / count}),
        map_kernel("variance", Formula::squared_deviation, variance, {x, mean}, {1 / count})};
    op.backward = {with_w("mean of dy", Formula::mul3, shift, {grad(y)}, {1 / count}),
                   with_w("mean of dy y", Formula::normalized_dot, slope,
                          {x, mean, variance, grad(y)}, {eps, 1 / count}),
                   with_w("data gradient", Formula::normalize_grad, grad(x),
                          {x, mean, variance, grad(y), shift, slope}, {eps})};
    add_normalize(op);
  }
};

Op describe_layer_norm(const OpRequest& request) {
  Op op;
  op.loops = request.shape(0, 1);
  const Dims all = counting(op.loops.size());
  const int begin = axis_of(request.params, "begin_norm_axis", op.loops.size());
  Norm norm{.affine = request.params["affine"].flag(), .eps = request.params["eps"].real()};
  op.add(Operand::along(op.loops, all));
  if (norm.affine) op.operands.resize(3, Operand::along(op.loops, all.from(begin)));
  norm.y = op.add(op.operands[Norm::x]);
  norm.add_with_statistics(op, Operand::along(op.loops, counting(begin)),
                           static_cast<double>(volume(op.loops.from(begin))));
  return op;
}

bool tracks_statistics(const Params& params) {
  return params["training"].flag() && params.has("momentum");
}

Op describe_batch_norm(const OpRequest& request) {
  const Params& params = request.params;
  Op op;
  op.loops = request.shape(0, 2);
  Norm norm{.affine = params["affine"].flag(), .eps = params["eps"].real()};
  const Operand channel = Operand::along(op.loops, {1});
  Operand frozen = channel;
  frozen.differentiable = false;
  op.add(Operand::along_all(op.loops));
  if (norm.affine) op.operands.resize(3, channel);

  if (!params["training"].flag()) {
    norm.mean = op.add(frozen);
    frozen.domain.kind = Domain::positive;
    norm.variance = op.add(frozen);
    norm.y = op.add(op.operands[Norm::x]);
    op.backward = {norm.with_w("data gradient", Formula::rescale, grad(Norm::x),
                               {grad(norm.y), norm.variance}, {norm.eps})};
    norm.add_normalize(op);
    return op;
  }
  const auto count = static_cast<double>(op.loops[0] * volume(op.loops.from(2)));
  if (count < 2) {
    request.mismatch(0, "training needs more than one value per channel, and the shape is {}.",
                     to_text(op.loops));
  }
  norm.y = op.add(op.operands[Norm::x]);
  if (!tracks_statistics(params)) {
    norm.add_with_statistics(op, channel, count);
    return op;
  }
  const int running_mean = op.add(frozen);
  const int running_variance = op.add(frozen);
  norm.add_with_statistics(op, channel, count);
  const double momentum = params["momentum"].real();
  op.forward.push_back(
      map_kernel("running mean", Formula::mul, running_mean, {norm.mean}, {momentum}));
  op.forward.push_back(map_kernel("running variance", Formula::affine, running_variance,
                                  {norm.variance}, {momentum * count / (count - 1), 1 - momentum}));
  return op;
}

Signature norm_signature(const Params& params, Index /*given*/) {
  return {params["affine"].flag() ? Words{"x", "w", "b"} : Words{"x"}};
}

Signature batch_norm_signature(const Params& params, Index given) {
  Signature signature = norm_signature(params, given);
  if (!params["training"].flag()) signature.inputs.insert(signature.inputs.end(), {"mean", "var"});
  if (tracks_statistics(params)) signature.outputs = {"y", "running_mean", "running_var"};
  return signature;
}

}  // namespace

Family normalization_ops() {
  const ParamInfo eps{"eps", ParamKind::real, "1e-5", "added to the variance"};
  const ParamInfo affine{"affine", ParamKind::flag, "true", "whether w scales y and b shifts it"};
  constexpr const char* example =
      R"("inputs": {"x": {"shape": [5, 3, 7], "partition": [2, 1, 2]}})";
  return {{.name = "softmax",
           .summary = "exp(x) over its sum along an axis",
           .params = {{"axis", ParamKind::axis, "-1", "the dimension that sums to 1"}},
           .signature = always({"x"}),
           .describe = describe_softmax,
           .example = example,
           .masks = Masks::vanish},
          {.name = "layer_norm",
           .summary = "x normalised over its last dimensions",
           .params = {{"begin_norm_axis", ParamKind::axis, "-1", "the first of those dimensions"},
                      eps,
                      affine},
           .signature = norm_signature,
           .describe = describe_layer_norm,
           .example = example},
          {.name = "batch_norm",
           .summary = "x normalised per channel",
           .params = {eps,
                      affine,
                      {"training", ParamKind::flag, "true", "if false, mean and var are inputs"},
                      {"momentum", ParamKind::real, "", "also gives running_mean and running_var"}},
           .signature = batch_norm_signature,
           .describe = describe_batch_norm,
           .example = example}};
}

}  // namespace distop
