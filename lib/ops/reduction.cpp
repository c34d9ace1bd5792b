#include "ops/families.hpp"

namespace distop {
namespace {

Dims reduced_axes(const Params& params, int ndim) {
  const Dims axes = params.has("axis") ? distinct_axes(params, "axis", std::max(ndim, 1)) : Dims();
  const bool is_all = params.takes("reduce_all") && params["reduce_all"].flag();
  return axes.empty() || is_all ? counting(ndim) : axes;
}

// The loops and x, and y with one element for each row of the reduced dimensions.
struct Rows {
  Op op;
  Dims axes;
  double length = 1;

  explicit Rows(const OpRequest& request) {
    op.loops = request.shape(0);
    axes = reduced_axes(request.params, op.loops.size());
    Dims kept;
    for (int d = 0; d < op.loops.size(); ++d) {
      if (axes.contains(d)) length *= static_cast<double>(op.loops[d]);
      if (!axes.contains(d) || request.params["keep_dim"].flag())
        kept.push_back(axes.contains(d) ? -1 : d);
    }
    op.operands = {Operand::along_all(op.loops), Operand::along(op.loops, kept)};
  }

  void require_elements(const OpRequest& request) const {
    if (length == 0)
      request.mismatch(0, "there is nothing to reduce in shape {}.", to_text(op.loops));
  }
  int add_statistic(std::string name, Reduce reduce = Reduce::sum) {
    Operand like_y;
    like_y.shape = op.operands[only_y].shape;
    like_y.dims = op.operands[only_y].dims;
    return op.add_statistic(std::move(name), like_y, reduce);
  }
};

Op describe_reduction(const OpRequest& request, Reduce reduce) {
  constexpr int x = only_x;
  constexpr int y = only_y;
  Rows rows(request);
  Op& op = rows.op;
  if (reduce != Reduce::sum && reduce != Reduce::logsumexp) rows.require_elements(request);
  if (adds(reduce)) {
    const double factor = reduce == Reduce::avg ? 1 / rows.length : 1;
    op.forward = {map_kernel("reduce", Formula::mul, y, {x}, {factor})};
    op.backward = {map_kernel("spread dy", Formula::mul, grad(x), {grad(y)}, {factor})};
    return op;
  }
  // The gradient of max, min and logsumexp needs the result over all ranks, not only this rank's.
  const int whole = rows.add_statistic(std::string(name_of(reduce)), reduce);
  op.operands[y].statistic = whole;
  op.forward = {map_kernel("reduce", Formula::identity, whole, {x}, {}, reduce)};
  if (reduce == Reduce::logsumexp) {
    op.backward = {map_kernel("weigh dy", Formula::softmax, grad(x), {x, whole, grad(y)})};
    return op;
  }
  op.operands[whole].dtype.reset();  // an extreme is exact in the op's
  const int ties = rows.add_statistic("count of ties");
  op.backward = {map_kernel("count ties", Formula::equal, ties, {x, whole}),
                 map_kernel("share dy among the ties", Formula::extreme_grad, grad(x),
                            {x, whole, grad(y), ties})};
  return op;
}

// The root comes after the sum over all ranks, so the result is never partial.
Op describe_vector_norm(const OpRequest& request) {
  constexpr int x = only_x;
  constexpr int y = only_y;
  const double p = request.params["p"].real();
  Rows rows(request);
  Op& op = rows.op;
  if (p == 2) {
    const int squares = rows.add_statistic("sum of squares");
    const int norm = rows.add_statistic("norm");
    op.forward = {map_kernel("sum squares", Formula(Formula::mul).in_float64(), squares, {x, x}),
                  map_kernel("take the root", Formula::root, norm, {squares}),
                  map_kernel("store the norm", Formula::identity, y, {norm})};
    op.backward = {map_kernel("norm gradient", Formula::norm_grad, grad(x), {x, norm, grad(y)})};
    return op;
  }
  if (p != 1 && p != HUGE_VAL)
    fail(Code::bad_value, "params.p", "must be 1, 2 or \"inf\", not {}.", p);
  const Reduce reduce = p == 1 ? Reduce::sum : Reduce::max;
  const int norm = rows.add_statistic("norm", reduce);
  op.forward = {map_kernel("reduce sizes", Formula::size, norm, {x}, {}, reduce),
                map_kernel("store the norm", Formula::identity, y, {norm})};
  if (p == 1) {
    op.backward = {map_kernel("sign dy", Formula::size_grad, grad(x), {x, grad(y)})};
    return op;
  }
  rows.require_elements(request);
  const int ties = rows.add_statistic("count of ties");
  op.backward = {map_kernel("count ties", Formula::size_equals, ties, {x, norm}),
                 map_kernel("share dy among the ties", Formula::largest_size_grad, grad(x),
                            {x, norm, grad(y), ties})};
  return op;
}

// Each element's index within its row, counted as if the row were flat.
int add_flat_indices(Rows& rows) {
  Op& op = rows.op;
  Dims loops;
  int flat = op.add_constant(0);
  for (int d = 0; d < op.loops.size(); ++d) {
    if (!rows.axes.contains(d)) continue;
    loops.push_back(d);
    const int indices = op.add_indices(d);
    const int length = op.add_constant(static_cast<double>(op.loops[d]));
    const int longer = op.add_statistic("flat indices", Operand::along(op.loops, loops));
    op.forward.push_back(
        map_kernel("flat indices", Formula::affine, longer, {flat, length, indices}));
    flat = longer;
  }
  return flat;
}

// The ranks agree on the maximum, and then on the least index that has it.
Op describe_argmax(const OpRequest& request) {
  Rows rows(request);
  rows.require_elements(request);
  Op& op = rows.op;
  op.operands[only_x].differentiable = false;
  op.operands[only_y].domain = Domain::indices_below(static_cast<Index>(rows.length));
  const int largest = rows.add_statistic("maximum", Reduce::max);
  const int first = rows.add_statistic("first index", Reduce::min);
  const bool has_one_axis = rows.axes.size() == 1 && !op.loops.empty();
  const int indices =
      has_one_axis ? op.add_indices(static_cast<int>(rows.axes[0])) : add_flat_indices(rows);
  op.forward.insert(op.forward.end(),
                    {map_kernel("maximum", Formula::identity, largest, {only_x}, {}, Reduce::max),
                     map_kernel("find it", Formula::index_of_match, first,
                                {only_x, largest, indices}, {}, Reduce::min),
                     map_kernel("store the index", Formula::identity, only_y, {first})});
  return op;
}

constexpr const char* cut_rows =
    R"("params": {"axis": 1}, "inputs": {"x": {"shape": [4, 7], "partition": [1, 3]}})";

ParamInfo axes_param() {
  return {"axis", ParamKind::axes, "", "the dimensions to reduce; by default all"};
}

ParamInfo keep_dim_param() {
  return {"keep_dim", ParamKind::flag, "false", "whether they stay, with length 1"};
}

OpInfo reduction(std::string name, std::string summary, Reduce reduce, Words aliases = {}) {
  return {
      .name = std::move(name),
      .aliases = std::move(aliases),
      .summary = std::move(summary),
      .params = {axes_param(),
                 keep_dim_param(),
                 {"reduce_all", ParamKind::flag, "false", "reduce all, whatever axis says"}},
      .signature = always({"x"}),
      .describe =
          [reduce](const OpRequest& request) { return describe_reduction(request, reduce); },
      .example = cut_rows,
      .takes = reduce == Reduce::sum ? Takes::numbers : Takes::floats,
      .masks = reduce == Reduce::max || reduce == Reduce::logsumexp ? Masks::vanish : Masks::spoil};
}

}  // namespace

Family reduction_ops() {
  const auto draw_order = [](Drawing& drawing) {
    drawing.params["p"] = Words{"", "1", "2", "\"inf\""}[drawing.between(0, 3)];
  };
  return {reduction("sum", "the sum over axes", Reduce::sum),
          reduction("mean", "the mean over axes", Reduce::avg),
          reduction("max", "the maximum over axes; ties share the gradient", Reduce::max, {"amax"}),
          reduction("min", "the minimum over axes; ties share the gradient", Reduce::min, {"amin"}),
          reduction("logsumexp", "log(sum(exp(x))) over axes, without overflow", Reduce::logsumexp),
          {.name = "vector_norm",
           .summary = "the p-norm over axes; with \"inf\", ties share the gradient",
           .params = {{"p", ParamKind::real, "2", "1, 2 or \"inf\"", any_number},
                      axes_param(),
                      keep_dim_param()},
           .signature = always({"x"}),
           .describe = describe_vector_norm,
           .example = cut_rows,
           .yields_to_plugins = true,
           .draw = draw_order},
          {.name = "argmax",
           .summary = "the global index of the maximum; a tie goes to the first",
           .params = {{"axis", ParamKind::axis, "",
                       "the dimension to search; by default x is flattened"},
                      {"keep_dim", ParamKind::flag, "false", "whether it stays, with length 1"}},
           .signature = always({"x"}),
           .describe = describe_argmax,
           .example = cut_rows,
           .takes = Takes::numbers,
           .masks = Masks::vanish,
           .yields_to_plugins = true}};
}

}  // namespace distop
