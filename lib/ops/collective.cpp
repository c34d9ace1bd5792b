#include "ops/families.hpp"
#include "ops/groups.hpp"

namespace distop {
namespace {

// One group of a collective, and the ways to see its members' tensors as one.
struct Group {
  const Tensor& x;
  const Params& params;
  const std::vector<Index>& ranks;
  Index root;

  int axis(std::string_view name = "axis") const {
    return axis_of(params, name, x.layout->shape.size());
  }

  Layout replicas(const Dims& shape) const { return replicated(mesh_of(ranks), shape); }
  Layout summands(Reduce reduce = Reduce::sum) const {
    Layout layout = replicas(common_shape(x, ranks));
    layout.partial = {0};
    layout.reduce = reduce;
    return layout;
  }
  Layout joined_along(int dim) const {
    Dims shape = common_shape(x, ranks, dim);
    std::vector<Index> lengths;
    shape[dim] = 0;
    for (const Index rank : ranks) {
      lengths.push_back(local_shape(x, rank)[dim]);
      shape[dim] += lengths.back();
    }
    Layout layout = replicas(shape);
    layout.cuts[dim] = cut_by_sizes({0}, lengths);
    return layout;
  }
  Layout parts(const Dims& shape, int dim) const {
    Layout layout = replicas(shape);
    layout.cuts[dim] = cut_further(layout.cuts[dim], layout.mesh, {0}, {Split::balanced});
    return layout;
  }
};

Layout on_rank(Index rank, const Dims& shape) { return replicated(Mesh({}, rank), shape); }

Exchange all_gather(const Group& group) {
  const Layout from = group.joined_along(group.axis());
  return {from, group.replicas(from.shape)};
}

Exchange gather(const Group& group) {
  const Layout from = group.joined_along(group.axis());
  return {from, on_rank(group.root, from.shape)};
}

Exchange reduce_scatter(const Group& group) {
  const Layout from = group.summands();
  return {from, group.parts(from.shape, group.axis())};
}

Exchange scatter(const Group& group) {
  const Dims shape = local_shape(group.x, group.root);
  return {on_rank(group.root, shape), group.parts(shape, group.axis())};
}

Exchange all_to_all(const Group& group) {
  const int split = group.axis("split_axis");
  const Layout from = group.joined_along(group.axis("concat_axis"));
  if (split != group.axis("concat_axis")) return {from, group.parts(from.shape, split)};
  if (constexpr Index most = 4096; std::ssize(group.ranks) > most) {
    fail(Code::too_large, "params.split_axis",
         "all_to_all along one axis is planned pair by pair, for at most {} members.", most);
  }
  // Along one axis, a member's part recurs once in each member's stretch of the joined tensor.
  Layout to = group.parts(common_shape(group.x, group.ranks), split);
  for (Span& span : to.cuts[split].spans) {
    const Pattern recurring{span.first(), span.held(), std::ssize(group.ranks), to.shape[split]};
    span = Span(std::vector{recurring}, span.first());
  }
  to.shape = from.shape;
  return {from, to};
}

Exchange all_reduce(const Group& group) {
  const auto* name = std::ranges::find(reduce_names, group.params["reduce"].word);
  const Layout from = group.summands(static_cast<Reduce>(name - reduce_names.begin()));
  return {from, group.replicas(from.shape)};
}

Backward lower_within_groups(const StepContext& context, Exchange (*exchange)(const Group&)) {
  const Params& params = context.params();
  const Mesh grid = context.input().grid.value_or(Mesh());
  Dims over = counting(grid.shape().size());
  if (params.has("over")) over = distinct_axes(params, "over", grid.shape().size());
  const std::string reduce = params.takes("reduce") ? params["reduce"].word : "";
  if (reduce == "avg" && is_integer(context.step.dtype))
    fail(Code::unsupported, "params.reduce", "avg needs a floating-point dtype.");
  if (reduce == "sum" && context.step.dtype == DType::boolean)
    fail(Code::unsupported, "params.reduce", "bool has no sum. Use max or min, or int32.");
  const Index root = params.takes("root") ? params["root"].integer() : 0;
  if (root >= grid.extent(over)) {
    fail(Code::bad_value, "params.root", "root {} is out of range: a group has {}.", root,
         counted(grid.extent(over), "member"));
  }
  std::vector<RankGroup> groups;
  for (const std::vector<Index>& ranks : groups_of(grid, over))
    groups.push_back({ranks, ranks[root]});
  return lower_exchanges(context, grid, groups, [&](const RankGroup& group) {
    return exchange({context.input(), params, group.ranks, group.root});
  });
}

Mesh reversed_if(bool reverse, const Mesh& grid) {
  const auto reversed = [](const Dims& dims) {
    Dims result;
    for (const Index value : dims) result.insert(0, value);
    return result;
  };
  if (!reverse) return grid;
  std::vector<Index> ranks;
  for_each_index(reversed(grid.shape()), [&](const Dims& coordinates) {
    ranks.push_back(grid.rank_at(ravel(reversed(coordinates), grid.shape())));
  });
  return {reversed(grid.shape()), ranks};
}

enum class Flow { to_the_larger, to_the_smaller };

// Each rank of the smaller grid is the root of one group of the larger.
Backward lower_between_grids(const StepContext& context, Flow flow) {
  const bool sums = flow == Flow::to_the_smaller;
  const Tensor& x = context.input();
  const Tensor& y = context.output();
  if (y.request == nullptr || !y.request->layout) {
    fail(Code::missing_key, y.path + ".partition", "{} needs a \"partition\": its grid of ranks.",
         y.name);
  }
  const Mesh grid = y.request->layout->mesh;
  const Mesh source =
      reversed_if(context.params()["transpose_src"].flag(), x.grid.value_or(Mesh()));
  const Mesh target = reversed_if(context.params()["transpose_dest"].flag(), grid);
  const Mesh& small = sums ? target : source;
  const Mesh& large = sums ? source : target;
  const int missing = large.shape().size() - small.shape().size();
  Dims over;
  bool fits = missing >= 0;
  for (int axis = 0; fits && axis < large.shape().size(); ++axis) {
    const Index extent = axis < missing ? 1 : small.shape()[axis - missing];
    if (extent == 1) over.push_back(axis);
    fits = extent == 1 || extent == large.shape()[axis];
  }
  if (!fits) {
    fail(Code::bad_layout, y.path + ".partition",
         "grid {} does not broadcast to grid {}. Padded on the left with 1s, each of its extents "
         "must be 1 or equal the other's.",
         to_text(small.shape()), to_text(large.shape()));
  }
  std::vector<RankGroup> groups;
  for (const std::vector<Index>& ranks : groups_of(large, over))
    groups.push_back({ranks, small.rank_at(std::ssize(groups))});
  return lower_exchanges(context, grid, groups, [&](const RankGroup& members) {
    const Group group{x, context.params(), members.ranks, members.root};
    const Layout from = sums ? group.summands() : on_rank(group.root, local_shape(x, group.root));
    return Exchange{from, sums ? on_rank(group.root, from.shape) : group.replicas(from.shape)};
  });
}

OpInfo within_groups(std::string name, std::string summary, std::vector<ParamInfo> params,
                     Exchange (*exchange)(const Group&), Words aliases = {},
                     Takes takes = Takes::anything) {
  params.push_back(
      {"over", ParamKind::mesh_axes, "", "the grid axes within a group; by default all"});
  return {
      .name = std::move(name),
      .aliases = std::move(aliases),
      .summary = std::move(summary),
      .params = std::move(params),
      .signature = always({"x"}),
      .lower =
          [exchange](const StepContext& context) { return lower_within_groups(context, exchange); },
      .example = R"("inputs": {"x": {"local_shape": [4, 5], "partition": [3]}})",
      .takes = takes};
}

OpInfo between_grids(std::string name, std::string summary, Flow flow) {
  const bool sums = flow == Flow::to_the_smaller;
  return {
      .name = std::move(name),
      .summary = std::move(summary),
      .params = {{"transpose_src", ParamKind::flag, "false", "first reverse the axes of x's grid"},
                 {"transpose_dest", ParamKind::flag, "false",
                  "first reverse the axes of y's grid"}},
      .signature = always({"x"}),
      .lower = [flow](const StepContext& context) { return lower_between_grids(context, flow); },
      .example = fmt::format(R"("inputs": {{"x": {{"local_shape": [4, 5], "partition": {}}}}},
                         "outputs": {{"y": {{"partition": {}}}}})",
                             sums ? "[2, 3]" : "[3]", sums ? "[3]" : "[2, 3]"),
      .takes = sums ? Takes::numbers : Takes::anything};
}

}  // namespace

Family collective_ops() {
  const ParamInfo axis{"axis", ParamKind::axis, "0", "the dimension to join or cut"};
  const ParamInfo root{"root", ParamKind::integer, "0", "which member is the root"};
  return {within_groups("all_gather", "each member gets all tensors, joined", {axis}, all_gather),
          within_groups("gather", "the root gets all tensors, joined", {axis, root}, gather),
          within_groups("reduce_scatter", "each member gets its part of the sum", {axis},
                        reduce_scatter, {"reducescattersum"}, Takes::numbers),
          within_groups("scatter", "each member gets its part of the root's tensor", {axis, root},
                        scatter),
          within_groups("all_to_all", "each member gets its part of every tensor, joined",
                        {{"split_axis", ParamKind::axis, "0", "the dimension to cut"},
                         {"concat_axis", ParamKind::axis, "0", "the dimension to join"}},
                        all_to_all),
          within_groups(
              "all_reduce", "each member gets all tensors, combined",
              {{"reduce", ParamKind::choice, "\"sum\"", "how", 0, {"sum", "avg", "max", "min"}}},
              all_reduce, {"allsumreduce"}),
          between_grids("broadcast", "x's tensors are copied along the axes where its grid is 1",
                        Flow::to_the_larger),
          between_grids("sum_reduce", "x's tensors are summed along the axes where y's grid is 1",
                        Flow::to_the_smaller)};
}

}  // namespace distop
