#include "check/dealing.hpp"

namespace distop {
namespace {

using reference::Patch;

struct Shape {
  Dims tile;
  double cost = 0;  // for each element
};

// Halves whichever dimension leaves the least to read for each element of the result. Smaller tiles
// suit the caches, so it goes on below `size` while that adds little.
Shape tile_within(const Patch& region, const Evaluators& evaluators, Index size) {
  const auto priced = [&](const Dims& tile) {
    // A tile at the rim may read less than most do.
    Patch middle{region.array, {region.box.start, tile}};
    for (int d = 0; d < tile.size(); ++d)
      middle.box.start[d] += (region.box.shape[d] - tile[d]) / 2;
    constexpr double cost_of_a_tile = 4096;
    double cost = cost_of_a_tile + reference::cost_of_reading(tile, region.box.shape);
    for (const auto& evaluator : evaluators) cost += evaluator->cost(middle);
    return Shape{tile, cost / static_cast<double>(std::max<Index>(volume(tile), 1))};
  };
  Shape shape = priced(region.box.shape);
  while (volume(shape.tile) > std::max<Index>(size / 4, 1)) {
    Shape best{{}, HUGE_VAL};
    for (int d = 0; d < shape.tile.size(); ++d) {
      if (shape.tile[d] == 1) continue;
      Dims half = shape.tile;
      half[d] = ceil_div(half[d], 2);
      if (const Shape other = priced(half); other.cost < 0.99 * best.cost) best = other;
    }
    if (volume(shape.tile) <= size && best.cost > 1.05 * shape.cost) break;
    shape = best;
  }
  return shape;
}

// How long the busiest process takes if each judges its own blocks.
double time_by_blocks(const Placed& placed, const World& world, const Evaluators& evaluators,
                      Index size) {
  const Mesh& mesh = placed.layout().mesh;
  std::vector<Index> loads(world.size());
  Patch largest = placed.patch_of(0);
  for (Index position = 0; position < mesh.size(); ++position) {
    const Patch block = placed.patch_of(position);
    loads[world.owner(mesh.rank_at(position))] += volume(block.box.shape);
    if (volume(block.box.shape) > volume(largest.box.shape)) largest = block;
  }
  return static_cast<double>(std::ranges::max(loads)) * tile_within(largest, evaluators, size).cost;
}

}  // namespace

reference::Team team_among(Courier& courier, int teams) {
  const World& world = courier.executor().world();
  return {world.process() / teams, ceil_div(world.size() - world.process() % teams, teams),
          [&courier, teams](std::span<std::byte> own, const reference::Team::Include& include) {
            courier.pool(teams, own, include);
          }};
}

void for_each_own_tile(Courier& courier, const Holdings& held, const Evaluators& evaluators,
                       Index size,
                       const std::function<void(const Patch&, const reference::Team&)>& visit) {
  const World& world = courier.executor().world();
  const Placed& placed = held.placed();
  for (const auto& evaluator : evaluators) size = std::max(size, evaluator->tile_size());
  if (!placed.rankwise()) {
    const Box whole = whole_box(placed.layout().shape);
    const Shape shape = tile_within({0, whole}, evaluators, size);
    // Tiles that ignore the blocks share the work evenly and cut no row, but they have to travel.
    constexpr double cost_of_travel = 1;
    const double time =
        static_cast<double>(volume(whole.shape)) / world.size() * (shape.cost + cost_of_travel);
    if (!held.has_one_copy() || time < time_by_blocks(placed, world, evaluators, size)) {
      const Tiles tiles(whole, shape.tile);
      const auto teams = static_cast<int>(std::min<Index>(tiles.size(), world.size()));
      const bool in_teams = teams > 0 && teams < world.size();
      const reference::Team team = in_teams ? team_among(courier, teams) : reference::Team{};
      for (Index n = in_teams ? world.process() % teams : world.process(); n < tiles.size();
           n += world.size())
        visit({0, tiles[n]}, team);
      return;
    }
  }
  std::optional<std::pair<Dims, Dims>> known;  // a block's shape and its tiles'
  for (const LocalBlock& own : courier.executor().storage().blocks(held.value())) {
    const Patch block = placed.patch_of(own.position);
    if (!known || known->first != block.box.shape)
      known = {block.box.shape, tile_within(block, evaluators, size).tile};
    const Tiles tiles(block.box, known->second);
    for (Index n = 0; n < tiles.size(); ++n) visit({block.array, tiles[n]}, {});
  }
}

}  // namespace distop
