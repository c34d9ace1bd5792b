#include <numeric>

#include "ops/channel_groups.hpp"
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
  const int shift = op.add_statistic("normalizer", Operand::along(op.loops, rows));
  const int dot = op.add_statistic("sum of y dy", Operand::along(op.loops, rows));
  op.forward = {map_kernel("logsumexp", Formula::identity, total, {x}, {}, Reduce::logsumexp),
                map_kernel("normalizer", Formula::normalizer, shift, {total}),
                map_kernel("softmax", Formula::softmax, y, {x, shift}, {1})};
  op.backward = {
      map_kernel("sum y dy", Formula::softmax, dot, {x, shift, grad(y)}),
      map_kernel("softmax gradient", Formula::softmax_grad, grad(x), {x, shift, grad(y), dot})};
  op.backward_from_outputs = {
      map_kernel("sum y dy", Formula::mul, dot, {y, grad(y)}),
      map_kernel("softmax gradient", Formula::times_difference, grad(x), {y, grad(y), dot})};
  return op;
}

// Squares that float32 loses count only beside an eps that is as good as none.
Formula squaring(Formula formula, double eps) { return formula.in_float64(eps < 1e-20); }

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
  int scale = 0;  // the inverse root of the variance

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
    op.forward.push_back(map_kernel("scale", Formula::inverse_root, scale, {variance}, {eps}));
    op.forward.push_back(
        affine ? map_kernel("normalize", Formula::normalize, y, {x, mean, scale, w, b})
               : map_kernel("normalize", Formula::normalize, y, {x, mean, scale}, {1, 0}));
    if (!affine) return;
    op.backward.push_back(map_kernel("weight gradient", Formula::normalized_dot, grad(w),
                                     {x, mean, scale, grad(y)}, {1, 1}));
    op.backward.push_back(map_kernel("bias gradient", Formula::identity, grad(b), {grad(y)}));
  }

  // Each rank adds its elements' share of the whole count, which weighs uneven blocks rightly. The
  // variance is taken about the finished mean, so nothing cancels.
  void add_with_statistics(Op& op, const Operand& row, double count) {
    scale = op.add_statistic("scale", row);
    mean = op.add_statistic("mean", row);
    variance = op.add_statistic("variance", row);
    const int shift = op.add_statistic("mean of dy", row);
    const int slope = op.add_statistic("mean of dy y", row);
    op.forward = {map_kernel("mean", Formula::mul, mean, {x}, {1 / count}),
                  map_kernel("variance", squaring(Formula::squared_deviation, eps), variance,
                             {x, mean}, {1 / count})};
    op.backward = {with_w("mean of dy", Formula::mul3, shift, {grad(y)}, {1 / count}),
                   with_w("mean of dy y", Formula::normalized_dot, slope, {x, mean, scale, grad(y)},
                          {1 / count}),
                   with_w("data gradient", Formula::normalize_grad, grad(x),
                          {x, mean, scale, grad(y), shift, slope}, {})};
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

Op describe_rms_norm(const OpRequest& request) {
  Op op;
  op.loops = request.shape(0, 1);
  const int begin = axis_of(request.params, "begin_norm_axis", op.loops.size());
  const bool affine = request.params["affine"].flag();
  const double eps = request.params["eps"].real();
  const double share = 1 / static_cast<double>(volume(op.loops.from(begin)));
  const int x = op.add(Operand::along_all(op.loops));
  if (affine) op.add(Operand::along(op.loops, counting(op.loops.size()).from(begin)));
  const int y = op.add(Operand::along_all(op.loops));
  const int w = affine ? Norm::w : op.add_constant(1);
  const Operand row = Operand::along(op.loops, counting(begin));
  const int square = op.add_statistic("mean square", row);
  const int scale = op.add_statistic("scale", row);
  const int slope = op.add_statistic("mean of dy y", row);
  op.forward.insert(
      op.forward.end(),
      {map_kernel("mean square", squaring(Formula::mul3, eps), square, {x, x}, {share}),
       map_kernel("scale", Formula::inverse_root, scale, {square}, {eps}),
       map_kernel("normalize", Formula::mul3, y, {x, scale, w})});
  op.backward = {
      map_kernel("mean of dy y", Formula::mul5, slope, {x, scale, grad(y), w}, {share}),
      map_kernel("data gradient", Formula::rms_grad, grad(x), {x, scale, grad(y), w, slope})};
  if (affine)
    op.backward.push_back(
        map_kernel("weight gradient", Formula::mul3, grad(w), {x, scale, grad(y)}));
  return op;
}

// Each sample's channels are normalised in groups of `size`.
Op describe_in_groups(const OpRequest& request, Index size) {
  Op op;
  op.loops = request.shape(0);
  Norm norm{.affine = request.params["affine"].flag(), .eps = request.params["eps"].real()};
  op.add(Operand::along_all(op.loops));
  if (norm.affine) op.operands.resize(3, Operand::along(op.loops, {1}));
  norm.y = op.add(op.operands[Norm::x]);
  norm.add_with_statistics(op, Operand::along(op.loops, {0, 1}),
                           static_cast<double>(size * volume(op.loops.from(2))));
  if (size > 1) share_statistics_in_groups(op, norm.mean, size);
  return op;
}

Op describe_group_norm(const OpRequest& request) {
  const Index channels = request.shape(0, 2)[1];
  const Index groups = request.params["groups"].integer();
  if (channels % groups != 0)
    request.mismatch(0, "{} cannot be dealt into {}.", counted(channels, "channel"),
                     counted(groups, "group"));
  return describe_in_groups(request, channels / groups);
}

Op describe_instance_norm(const OpRequest& request) {
  const Dims& shape = request.shape(0, 3);
  if (volume(shape.from(2)) == 1) {
    request.mismatch(0, "each channel of a sample needs more than one value, and the shape is {}.",
                     to_text(shape));
  }
  return describe_in_groups(request, 1);
}

void draw_groups(Drawing& drawing) {
  Dims& shape = drawing.shapes[0];
  if (shape.size() < 2) return;
  if (drawing.chance(60)) shape[1] = drawing.between(1, 4) * drawing.between(1, 4);
  drawing.params["groups"] = std::to_string(std::gcd(shape[1], drawing.between(1, 12)));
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
    norm.scale = op.add_statistic("scale", channel);
    op.backward = {
        norm.with_w("data gradient", Formula::mul3, grad(Norm::x), {grad(norm.y), norm.scale}, {})};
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
  return with_weights(params["affine"].flag() ? Words{"x", "w", "b"} : Words{"x"});
}

Signature rms_norm_signature(const Params& params, Index /*given*/) {
  return with_weights(params["affine"].flag() ? Words{"x", "w"} : Words{"x"});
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
  const ParamInfo begin_norm_axis{"begin_norm_axis", ParamKind::axis, "-1",
                                  "the first of those dimensions"};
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
           .params = {begin_norm_axis, eps, affine},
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
           .example = example},
          {.name = "rms_norm",
           .summary = "x over the root of its mean square, over its last dimensions",
           .params = {begin_norm_axis,
                      {"eps", ParamKind::real, "1e-6", "added to the mean square"},
                      {"affine", ParamKind::flag, "true", "whether w scales y"}},
           .signature = rms_norm_signature,
           .describe = describe_rms_norm,
           .example = example,
           .yields_to_plugins = true},
          {.name = "group_norm",
           .summary = "each sample normalised per group of channels",
           .params = {{"groups", ParamKind::integer, "", "how many; one may lie across ranks", 1},
                      eps,
                      affine},
           .signature = norm_signature,
           .describe = describe_group_norm,
           .example = R"("params": {"groups": 2},
              "inputs": {"x": {"shape": [2, 6, 5], "partition": [1, 3, 1]}})",
           .yields_to_plugins = true,
           .draw = draw_groups},
          {.name = "instance_norm",
           .summary = "each sample normalised per channel",
           .params = {eps, {"affine", ParamKind::flag, "false", affine.help}},
           .signature = norm_signature,
           .describe = describe_instance_norm,
           .example = example,
           .yields_to_plugins = true}};
}

}  // namespace distop
