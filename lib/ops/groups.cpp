#include "ops/groups.hpp"

#include <map>

#include "plan/graph.hpp"
#include "plan/op_info.hpp"

namespace distop {
namespace {

using Alike = std::vector<const RankGroup*>;

// In the order of their first groups.
std::vector<Alike> by_shapes(const Tensor& x, const std::vector<RankGroup>& groups) {
  std::vector<Alike> kinds;
  std::map<std::vector<Index>, std::size_t> known;
  for (const RankGroup& group : groups) {
    std::vector<Index> extents;
    const auto include = [&](Index rank) {
      const auto position = x.layout->mesh.position_of(rank);
      const Dims shape = position ? x.layout->local_shape(*position) : Dims{-1};
      extents.insert(extents.end(), shape.begin(), shape.end());
    };
    std::ranges::for_each(group.ranks, include);
    include(group.root);
    const auto [kind, is_new] = known.try_emplace(std::move(extents), kinds.size());
    if (is_new) kinds.emplace_back();
    kinds[kind->second].push_back(&group);
  }
  return kinds;
}

// The first group's layout for them all: a new first mesh axis cuts a new first dimension, with one
// index for each group. So they make one move, whose intersections are found once.
Layout side_by_side(Layout layout, const Alike& groups) {
  const Index count = std::ssize(groups);
  std::vector<Index> ranks;
  for (const RankGroup* group : groups) {
    if (layout.mesh.shape().empty()) {
      ranks.push_back(group->root);
    } else {
      ranks.insert(ranks.end(), group->ranks.begin(), group->ranks.end());
    }
  }
  layout.mesh = Mesh(joined({count}, layout.mesh.shape()), std::move(ranks));
  const auto shift = [](Dims& axes) {
    for (int i = 0; i < axes.size(); ++i) ++axes[i];
  };
  shift(layout.partial);
  for (Cut& cut : layout.cuts) shift(cut.axes);
  layout.shape.insert(0, count);
  layout.cuts.insert(layout.cuts.begin(), cut_by_sizes({0}, std::vector<Index>(count, 1)));
  return layout;
}

LayoutPtr output_layout(const Mesh& grid, const std::vector<Exchange>& exchanges) {
  std::vector<std::optional<Dims>> by_position(grid.size());
  for (const Exchange& exchange : exchanges) {
    for (Index member = 0; member < exchange.to.mesh.size(); ++member) {
      const Index position = grid.position_of(exchange.to.mesh.rank_at(member)).value_or(0);
      by_position[position] = exchange.to.local_shape(member).from(1);
    }
  }
  std::vector<Index> holders;
  for (Index position = 0; position < grid.size(); ++position) {
    if (by_position[position]) holders.push_back(grid.rank_at(position));
  }
  std::erase(by_position, std::nullopt);
  const auto block_at = [&](Index holder) { return Block(whole_box(by_position[holder].value())); };
  return share(
      rankwise_layout(std::ssize(holders) == grid.size() ? grid : mesh_of(holders), block_at));
}

void require_as_stated(const Tensor& y, const Mesh& grid) {
  if (y.request == nullptr) return;
  if (y.request->layout && !(y.request->layout->mesh == grid)) {
    fail(Code::bad_layout, y.path, "{} lies on its input's grid {}. Leave its layout out.", y.name,
         to_text(grid));
  }
  const std::optional<Dims>& stated = y.request->local_shape;
  if (!stated) return;
  for (Index position = 0; position < y.layout->mesh.size(); ++position) {
    if (const Dims shape = y.layout->local_shape(position); shape != *stated) {
      fail(Code::shape_mismatch, y.path + ".local_shape", "rank {} gets shape {}, not {}.",
           y.layout->mesh.rank_at(position), to_text(shape), to_text(*stated));
    }
  }
}

// Each rank's copy is a variable of its own, so replicas have summands as their gradient, and
// summands have replicas.
LayoutPtr gradient_layout(Layout layout, Reduce reduce) {
  layout.partial = layout.replica_axes();
  layout.reduce = reduce == Reduce::avg && !layout.partial.empty() ? reduce : Reduce::sum;
  return share(std::move(layout));
}

// The members that hold a maximum or a minimum share its gradient.
void share_among_ties(Builder& builder, const Reshard& forward, ValueId dy, ValueId dx) {
  const LayoutPtr everywhere = builder.layout_of(dx);
  const ValueId total = builder.move(dy, everywhere, "sum the members' gradients").to;
  const ValueId is_tied = builder.value(builder.layout_of(dy), DType::float64);
  builder.map("find ties", Formula::equal, is_tied, {forward.from, forward.to});
  const ValueId ties = builder.move(is_tied, everywhere, "count ties").to;
  builder.map("share the gradient among the ties", Formula::extreme_grad, dx,
              {forward.from, forward.to, total, ties});
}

}  // namespace

std::vector<std::vector<Index>> groups_of(const Mesh& grid, const Dims& over) {
  Dims across;
  for (int axis = 0; axis < grid.shape().size(); ++axis) {
    if (!over.contains(axis)) across.push_back(axis);
  }
  std::vector<std::vector<Index>> groups(grid.extent(across));
  for (Index position = 0; position < grid.size(); ++position) {
    groups[grid.place(across, grid.coordinates(position))].push_back(grid.rank_at(position));
  }
  return groups;
}

Dims local_shape(const Tensor& tensor, Index rank) {
  const auto position = tensor.layout->mesh.position_of(rank);
  if (!position) {
    fail(Code::shape_mismatch, tensor.path,
         "rank {} holds no block of {}: after a gather, only the roots do.", rank, tensor.name);
  }
  return tensor.layout->local_shape(*position);
}

Dims common_shape(const Tensor& tensor, const std::vector<Index>& ranks, int free_axis) {
  const Dims first = local_shape(tensor, ranks[0]);
  for (const Index rank : ranks) {
    Dims shape = local_shape(tensor, rank);
    if (free_axis >= 0) shape[free_axis] = first[free_axis];
    if (shape != first) {
      fail(Code::shape_mismatch, tensor.path, "{} has shape {} on rank {}, but {} on rank {}.",
           tensor.name, to_text(first), ranks[0], to_text(local_shape(tensor, rank)), rank);
    }
  }
  return first;
}

Backward lower_exchanges(const StepContext& context, const Mesh& grid,
                         const std::vector<RankGroup>& groups,
                         const std::function<Exchange(const RankGroup&)>& exchange_of) {
  Builder& builder = context.builder;
  const Tensor& x = context.input();
  Tensor& y = context.output();
  std::vector<Exchange> exchanges;
  for (const Alike& alike : by_shapes(x, groups)) {
    Exchange first = exchange_of(*alike[0]);
    exchanges.push_back(
        {side_by_side(std::move(first.from), alike), side_by_side(std::move(first.to), alike)});
  }
  if (context.step.request->work) {
    fail(Code::unsupported, context.step.request->work->path, "a collective takes no \"work\".");
  }
  y.grid = grid;
  y.layout = output_layout(grid, exchanges);
  require_fits(joined({grid.size()}, y.layout->shape), y.dtype, y.path);
  require_as_stated(y, grid);
  y.value = builder.value(y.layout, y.dtype);

  const std::string name = context.step.request->op->name;
  std::vector<Reshard> reshards;
  Index senders = 0;
  int& forward_roundings = context.step.outputs[0].early_roundings;
  for (const Exchange& exchange : exchanges) {
    const ValueId from = builder.view_of(x.value, share(exchange.from));
    reshards.push_back(builder.move_into(from, builder.view_of(y.value, share(exchange.to)), name));
    senders += exchange.from.mesh.size();
    forward_roundings = std::max(forward_roundings, builder.roundings(reshards.back()));
  }

  return [context, reshards, name, senders, &x, &y] {
    Builder& back = context.builder;
    const ValueId gradient = back.value(x.gradient_layout, x.gradient_dtype);
    const ValueId incoming = context.as_gradient_of(0, y.gradient);
    if (senders < x.layout->mesh.size()) back.zero("ranks that sent nothing get zero", gradient);
    int& roundings = context.step.inputs[0].early_roundings;
    for (const Reshard& forward : reshards) {
      const Layout from = *back.layout_of(forward.from);
      const ValueId dy =
          back.view_of(incoming, gradient_layout(*back.layout_of(forward.to), from.reduce));
      const ValueId dx = back.view_of(gradient, gradient_layout(from, from.reduce));
      if (!adds(from.reduce)) {
        share_among_ties(back, forward, dy, dx);
        roundings = context.step.outputs[0].early_roundings + 1;
        continue;
      }
      const Reshard backward = back.move_into(dy, dx, "the adjoint of " + name);
      back.pair(x.name, forward, backward);
      roundings = std::max(roundings, back.roundings(backward));
    }
    return std::vector{gradient};
  };
}

}  // namespace distop
