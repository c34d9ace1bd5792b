#include <numeric>

#include "layout/regroup.hpp"
#include "ops/families.hpp"

// Ops that only give elements other indices: reshape and roll. Each rank's block of x is a block of
// the result already, if perhaps an odd one. So one move takes it to y's layout, and sends only
// what changes ranks.
namespace distop {
namespace {

// Gives a layout of x or of y the indices that the two have in common.
using Relabel = std::function<Layout(Layout)>;

// The same elements in the same order, in blocks of other shapes.
ValueId copied_as(Builder& builder, ValueId from, const LayoutPtr& layout, std::string why) {
  const ValueId to = builder.value(layout, builder.plan().values[from].dtype);
  const auto run = [](const Blocks& blocks) {
    const View& source = blocks.reads[0];
    const View& target = blocks.writes[0];
    const StandIn dense(blocks.backend, target, target.dtype, !target.is_dense());
    copy(blocks.backend, source, View::dense(dense.view().data, target.dtype, source.shape));
    dense.write_back();
  };
  builder.kernel(std::move(why), {.reads = {from}, .writes = {to}, .run = run});
  return to;
}

// One end of the op: x or y, or the gradient of one.
struct End {
  std::string name;
  LayoutPtr layout;
  Relabel relabel;
};

// Returns the value at `to`, and the move on the way.
std::pair<ValueId, Reshard> carry(Builder& builder, ValueId value, const End& from, const End& to) {
  const LayoutPtr source = share(from.relabel(*from.layout));
  const LayoutPtr target = share(to.relabel(*to.layout));
  const std::string copying = fmt::format("{} as {}", from.name, to.name);
  if (same_blocks(*source, *target)) {
    const ValueId result = copied_as(builder, value, to.layout, copying);
    return {result, {result, result, {}}};
  }
  const Reshard reshard =
      builder.move(copied_as(builder, value, source, "renumber " + from.name), target,
                   fmt::format("{} to the layout of {}", from.name, to.name));
  return {copied_as(builder, reshard.to, to.layout, copying), reshard};
}

// A movement is tested in the common indices. A way that needs no move has no value in those.
Reshard in_common(Builder& builder, const Reshard& reshard, const Relabel& of_end) {
  if (!reshard.stages.empty()) return reshard;
  const Value end = builder.plan().values[reshard.to];
  const ValueId value = builder.value(share(of_end(*end.layout)), end.dtype);
  return {value, value, {}};
}

Backward lower_relabelled(const StepContext& context, const Relabel& of_x, const Relabel& of_y) {
  const Tensor& x = context.input();
  Tensor& y = context.output();
  const auto [result, forward] =
      carry(context.builder, x.value, {x.name, x.layout, of_x}, {y.name, y.layout, of_y});
  y.value = result;
  context.step.outputs[0].early_roundings = context.builder.roundings(forward);
  return [context, of_x, of_y, there = forward, &x, &y] {
    Builder& builder = context.builder;
    const auto [dx, back] = carry(builder, context.as_gradient_of(0, y.gradient),
                                  {y.gradient_name(), y.gradient_layout, of_y},
                                  {x.gradient_name(), x.gradient_layout, of_x});
    if (!there.stages.empty() || !back.stages.empty())
      builder.pair(x.name, in_common(builder, there, of_y), in_common(builder, back, of_x));
    context.step.inputs[0].early_roundings = builder.roundings(back);
    return std::vector{dx};
  };
}

// `ends` says where each group of dimensions stops.
Layout flattened_in_groups(Layout layout, const Dims& ends) {
  const Dims shape = std::exchange(layout.shape, {});
  const std::vector<Cut> cuts = std::exchange(layout.cuts, {});
  int first = 0;
  for (const Index end : ends) {
    const Dims extents = shape.slice(first, static_cast<int>(end));
    layout.shape.push_back(volume(extents));
    layout.cuts.push_back(flattened(std::span(cuts).subspan(first, extents.size()), extents));
    first += extents.size();
  }
  return layout;
}

// The shortest runs of dimensions that have the same elements in x and in y. For [6, 4, 10] as
// [24, 2, 5] they end at 2 and 3 in x, and at 1 and 3 in y.
struct Regrouping {
  Dims x_ends;
  Dims y_ends;

  Regrouping(const Dims& x, const Dims& y) {
    int i = 0;
    int j = 0;
    while (i < x.size() && j < y.size() && volume(x) > 0) {
      Index of_x = x[i++];
      Index of_y = y[j++];
      while (of_x != of_y) {
        if (of_x < of_y) {
          of_x *= x[i++];
        } else {
          of_y *= y[j++];
        }
      }
      if (i == x.size() || j == y.size()) break;  // any others have length 1
      x_ends.push_back(i);
      y_ends.push_back(j);
    }
    x_ends.push_back(x.size());
    y_ends.push_back(y.size());
  }
};

Dims reshaped(const OpRequest& request) {
  const Param& stated = request.params["shape"];
  if (stated.count() > max_tensor_dims)
    fail(Code::too_large, "params.shape", "the limit is {} dimensions.", max_tensor_dims);
  Dims shape;
  std::optional<int> open;
  double known = 1;  // which may be beyond an Index
  for (int d = 0; d < stated.count(); ++d) {
    shape.push_back(stated.integer(d));
    if (shape[d] < -1 || (shape[d] == -1 && open))
      fail(Code::bad_value, "params.shape", "takes lengths, of which one may be -1.");
    if (shape[d] == -1) open = d;
    if (shape[d] > 0) known *= static_cast<double>(shape[d]);
  }
  const Dims& x = request.shape(0);
  const Dims asked = shape;
  if (open) shape[*open] = 1;
  if (known <= 0x1p62 && (!open || volume(shape) > 0)) {
    if (open) shape[*open] = volume(x) / volume(shape);
    if (volume(shape) == volume(x)) return shape;
  }
  fail(Code::shape_mismatch, "params.shape",
       "{} has shape {}, and its {} cannot be arranged as {}.", request.inputs[0].name, to_text(x),
       counted(volume(x), "element"), to_text(asked));
}

// The loops are the dimensions of y, and each run of x's dimensions goes through a list of them.
Op describe_reshape(const OpRequest& request) {
  Op op;
  op.loops = reshaped(request);
  op.keeps_summands = true;
  Operand x = Operand::along_all(request.shape(0));
  const Regrouping groups(x.shape, op.loops);
  int d = 0;
  int first_loop = 0;
  for (int g = 0; g < groups.x_ends.size(); ++g) {
    const auto end = static_cast<int>(groups.y_ends[g]);
    for (; d < groups.x_ends[g]; ++d) x.dims[d].loops = counting(end).from(first_loop);
    first_loop = end;
  }
  op.operands = {x, Operand::along_all(op.loops)};
  return op;
}

Backward lower_reshape(const StepContext& context) {
  const Regrouping groups(*context.input().shape, *context.output().shape);
  const auto flatten = [](const Dims& ends) {
    return [ends](Layout layout) { return flattened_in_groups(std::move(layout), ends); };
  };
  return lower_relabelled(context, flatten(groups.x_ends), flatten(groups.y_ends));
}

// Splits, joins and reorders the factors of the lengths.
void draw_reshape(Drawing& drawing) {
  Dims& x = drawing.shapes[0];
  if (!x.empty() && drawing.chance(60))
    x[drawing.between(0, x.size() - 1)] *= drawing.between(2, 4);
  std::vector<Index> factors;
  for (const Index extent : x) {
    const Index outer = std::gcd(extent, drawing.between(1, 12));
    if (outer > 1 || drawing.chance(10)) factors.push_back(outer);
    if (outer != extent || drawing.chance(10)) factors.push_back(extent / outer);
  }
  if (drawing.chance(15)) std::ranges::reverse(factors);
  Dims y;
  for (const Index factor : factors) {
    if (y.empty() || (y.size() < max_tensor_dims && drawing.chance(55))) y.push_back(1);
    y[y.size() - 1] *= factor;
  }
  if (!y.empty() && drawing.chance(30)) y[drawing.between(0, y.size() - 1)] = -1;
  drawing.params["shape"] = to_text(y);
}

// By dimension of x, or of x flattened if no axis is given.
Dims shifts_of(const Params& params, int ndim) {
  const int count = params.has("axis") ? params["axis"].count() : 1;
  if (params["shift"].count() != count) {
    fail(Code::ndim_mismatch, "params.shift",
         "has length {}, but it needs one entry for each of {}.", params["shift"].count(),
         counted(count, "dimension"));
  }
  if (!params.has("axis")) return {params["shift"].integer()};
  Dims shifts = Dims::filled(ndim, 0);
  for (int i = 0; i < count; ++i)
    shifts[axis_of(params, "axis", ndim, i)] += params["shift"].integer(i);
  return shifts;
}

Op describe_roll(const OpRequest& request) {
  Op op;
  op.loops = request.shape(0);
  shifts_of(request.params, op.loops.size());
  op.operands.assign(2, Operand::along_all(op.loops));
  return op;
}

Backward lower_roll(const StepContext& context) {
  const int ndim = context.input().shape->size();
  const Relabel of_y = [ndim, is_flat = !context.params().has("axis")](Layout layout) {
    return is_flat ? flattened_in_groups(std::move(layout), {ndim}) : layout;
  };
  const Relabel of_x = [of_y, shifts = shifts_of(context.params(), ndim)](Layout layout) {
    layout = of_y(std::move(layout));
    for (int d = 0; d < shifts.size(); ++d)
      layout.cuts[d] = rolled(std::move(layout.cuts[d]), layout.shape[d], shifts[d]);
    return layout;
  };
  return lower_relabelled(context, of_x, of_y);
}

void draw_roll(Drawing& drawing) {
  const int ndim = drawing.shapes[0].size();
  Dims axes;
  Dims shifts{drawing.between(-15, 15)};
  if (ndim > 0 && drawing.chance(90)) axes.push_back(drawing.between(-ndim, ndim - 1));
  if (!axes.empty() && drawing.chance(20)) {
    axes.push_back(drawing.between(-ndim, ndim - 1));
    shifts.push_back(drawing.between(-3, 3));
  }
  const auto text = [](const Dims& list) {
    return list.size() == 1 ? std::to_string(list[0]) : to_text(list);
  };
  drawing.params = {{"shift", text(shifts)}, {"axis", axes.empty() ? "" : text(axes)}};
}

}  // namespace

Family reshape_ops() {
  return {
      {.name = "reshape",
       .aliases = {"view"},
       .summary = "the elements of x, in their order, in another shape",
       .params = {{"shape", ParamKind::integers, "", "y's lengths; one may be -1", any_number}},
       .signature = always({"x"}),
       .describe = describe_reshape,
       .lower = lower_reshape,
       .example = R"("params": {"shape": [5, -1, 2]},
              "inputs": {"x": {"shape": [5, 8], "partition": [1, 2]}})",
       .takes = Takes::anything,
       .masks = Masks::stay,
       .yields_to_plugins = true,
       .draw = draw_reshape},
      {.name = "roll",
       .summary = "x shifted along axes; what leaves at one end comes in at the other",
       .params = {{"shift", ParamKind::integers, "", "towards the end, for each axis", any_number},
                  {"axis", ParamKind::axes, "", "the dimensions; by default x is flattened"}},
       .signature = always({"x"}),
       .describe = describe_roll,
       .lower = lower_roll,
       .example = R"("params": {"shift": -1, "axis": 1},
              "inputs": {"x": {"shape": [2, 9], "partition": [1, 3]}})",
       .takes = Takes::anything,
       .masks = Masks::stay,
       .yields_to_plugins = true,
       .draw = draw_roll}};
}

}  // namespace distop
