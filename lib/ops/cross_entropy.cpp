#include "ops/families.hpp"

// With V classes of weights w, and smoothing e, class c counts for a token of target t with
//
//   q(c) = w(c) (e / V + (1 - e) [c = t])
//
// The token's loss is the sum of q(c) (logsumexp(x) - x(c)). So a rank needs only the logsumexp to
// add its own classes' share, and no kernel takes a target for an offset.
namespace distop {
namespace {

struct CrossEntropy {
  static constexpr int x = 0;
  static constexpr int target = 1;
  static constexpr int weight = 2;

  Op op;
  int axis = 0;
  bool is_weighted = false;
  double ignored = 0;
  Operand per_token;
  int classes = 0;  // the statistic that has their indices

  int add_forward(const std::string& name, const Operand& shape, Formula formula,
                  std::vector<Slot> arguments, std::vector<double> constants = {},
                  Reduce reduce = Reduce::sum) {
    const int statistic = op.add_statistic(name, shape, reduce);
    op.forward.push_back(
        map_kernel(name, formula, statistic, std::move(arguments), std::move(constants), reduce));
    return statistic;
  }

  int add_weights_times(double factor) {
    if (!is_weighted) return op.add_constant(factor);
    return add_forward("smoothed weights", op.operands[weight], Formula::mul, {weight}, {factor});
  }

  // The sum of q for each token. Only the gradient needs it, but it is read once here, so that the
  // ranks combine it in the forward pass and nothing travels backward.
  int add_total(int on, int off) {
    if (!is_weighted) return op.add_constant(1);
    const int parts = add_forward("weight of each token", per_token, Formula::target_weight,
                                  {classes, target, on, off}, {ignored});
    return add_forward("keep that weight", per_token, Formula::identity, {parts});
  }

  // The weight of the targets that count, over all ranks.
  int add_divisor() {
    const std::string name = "weight of the targets";
    if (!is_weighted) return add_forward(name, {}, Formula::counted, {target}, {1, 1, ignored});
    return add_forward(name, {}, Formula::target_weight, {classes, target, weight}, {0, ignored});
  }
};

CrossEntropy with_operands(const OpRequest& request) {
  CrossEntropy loss;
  Op& op = loss.op;
  op.loops = request.shape(0, 1);
  loss.axis = axis_of(request.params, "axis", op.loops.size());
  loss.is_weighted = request.inputs.size() == 3;
  loss.ignored = request.params["ignore_index"].real();
  const Dims all = counting(op.loops.size());
  loss.per_token =
      Operand::along(op.loops, joined(all.slice(0, loss.axis), all.from(loss.axis + 1)));
  if (const auto& stated = request.inputs[CrossEntropy::target].shape;
      stated && *stated != loss.per_token.shape) {
    request.mismatch(CrossEntropy::target,
                     "it has shape {}, but needs one class index for each token: {}. The classes "
                     "lie along dimension {}, which \"axis\" sets.",
                     to_text(*stated), to_text(loss.per_token.shape), loss.axis);
  }
  op.add(Operand::along_all(op.loops));
  op.add(loss.per_token);
  op.operands[CrossEntropy::target].domain =
      Domain::indices_below(op.loops[loss.axis], request.params["ignore_index"].integer());
  if (!loss.is_weighted) return loss;
  Operand& weight = op.operands[op.add(Operand::along(op.loops, {loss.axis}))];
  weight.domain.kind = Domain::positive;
  weight.differentiable = false;
  return loss;
}

Op describe_cross_entropy(const OpRequest& request) {
  constexpr int x = CrossEntropy::x;
  constexpr int target = CrossEntropy::target;
  const std::string& reduction = request.params["reduction"].word;
  const double smoothing = request.params["label_smoothing"].real();
  if (smoothing > 1) fail(Code::bad_value, "params.label_smoothing", "must lie between 0 and 1.");
  CrossEntropy loss = with_operands(request);
  Op& op = loss.op;
  if (op.loops[loss.axis] == 0 || (reduction == "mean" && volume(op.loops) == 0))
    request.mismatch(0, "there is nothing to average in shape {}.", to_text(op.loops));
  const int y = op.add(reduction == "none" ? loss.per_token : Operand());

  loss.classes = op.add_indices(loss.axis);
  const int classes = loss.classes;
  // Every row reads all the indices, and would convert them if they were float64.
  constexpr Index float32_counts_to = 1 << 24;
  const bool are_many = op.loops[loss.axis] > float32_counts_to;
  if (!are_many) op.operands[classes].dtype = DType::float32;
  const auto by_class = [&](Formula formula) { return formula.in_float64(are_many); };
  const double spread = smoothing / static_cast<double>(op.loops[loss.axis]);
  const int on = loss.add_weights_times(1 - smoothing + spread);
  const int off = loss.add_weights_times(spread);
  const int divisor = reduction == "mean" ? loss.add_divisor() : op.add_constant(1);
  const int logsumexp =
      loss.add_forward("logsumexp", loss.per_token, Formula::identity, {x}, {}, Reduce::logsumexp);
  const int shift =
      loss.add_forward("normalizer", loss.per_token, Formula::normalizer, {logsumexp});
  const int total = loss.add_total(on, off);
  op.forward.push_back(map_kernel("loss", by_class(Formula::cross_entropy), y,
                                  {x, shift, classes, target, on, off, divisor}, {loss.ignored}));

  const int share = op.add_statistic("dy of each token", loss.per_token);
  op.backward = {map_kernel("dy of each token", Formula::counted, share, {target, grad(y), divisor},
                            {loss.ignored})};
  if (loss.is_weighted || smoothing > 0) {
    op.backward.push_back(map_kernel("loss gradient", by_class(Formula::cross_entropy_grad),
                                     grad(x), {x, shift, classes, target, on, off, total, share}));
  } else {
    op.backward.push_back(map_kernel("loss gradient", by_class(Formula::plain_cross_entropy_grad),
                                     grad(x), {x, shift, classes, target, share}));
  }
  return op;
}

void draw_classes(Drawing& drawing) {
  const Dims& x = drawing.shapes[0];
  if (x.empty()) return;
  const int axis =
      drawing.chance(60) ? x.size() - 1 : static_cast<int>(drawing.between(0, x.size() - 1));
  const Dims tokens = joined(x.slice(0, axis), x.from(axis + 1));
  const Index classes = x[axis];
  drawing.params["axis"] = std::to_string(drawing.chance(50) ? axis : axis - x.size());
  drawing.params["ignore_index"] =
      drawing.chance(60) ? "" : std::to_string(drawing.between(-1, classes));
  drawing.shapes.push_back(tokens);
  if (drawing.chance(40)) drawing.shapes.push_back({classes});
}

}  // namespace

Family cross_entropy_ops() {
  const auto signature = [](const Params&, Index) {
    return Signature{.inputs = {"x", "target"}, .optional_input = "weight", .rest = Rest::target};
  };
  const Words reductions = {"mean", "sum", "none"};
  return {{.name = "cross_entropy",
           .aliases = {"crossentropyloss"},
           .summary = "-log(softmax(x)) at the target's class",
           .params = {{"axis", ParamKind::axis, "-1", "the dimension of the classes"},
                      {"ignore_index", ParamKind::integer, "-100", "a target that does not count",
                       any_number},
                      {"label_smoothing", ParamKind::real, "0",
                       "the share that all classes get evenly"},
                      {"reduction", ParamKind::choice, "\"mean\"",
                       "a mean divides by the weight of the targets that count", 0, reductions}},
           .signature = signature,
           .describe = describe_cross_entropy,
           .example = R"("inputs": {"x": {"shape": [6, 11], "partition": [2, 3]}})",
           .yields_to_plugins = true,
           .draw = draw_classes}};
}

}  // namespace distop
