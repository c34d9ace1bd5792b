#include "fuzz/draw_layout.hpp"

namespace distop {
namespace {

Json draw_grid(Dice& dice, Index axes) {
  Dims shape;
  while (shape.size() < axes) {
    const Index most = std::clamp<Index>(12 / volume(shape), 1, dice.chance(45) ? 1 : 4);
    shape.push_back(dice.between(1, most));
  }
  Dims mixed;
  for (const Index axis : dice.shuffled(axes)) mixed.push_back(shape[axis]);
  return list_of(mixed);
}

void maybe_move_ranks(Dice& dice, Json& layout, const Json& grid) {
  Index size = 1;
  for (const Json& extent : grid) size *= extent.get<Index>();
  if (dice.chance(70)) return;
  std::vector<Index> ranks =
      dice.shuffled(std::min<Index>(size + dice.between(0, 3), std::max<Index>(size, 12)));
  ranks.resize(size);
  layout["ranks"] = ranks;
}

std::string draw_split_in_pieces(Dice& dice) {
  if (dice.chance(35)) return "zigzag";
  if (dice.chance(25)) return "cyclic";
  const char* name = dice.chance(50) ? "cyclic" : "strided";
  return fmt::format("{}({})", name, dice.between(2, 4));
}

void maybe_cut_into_pieces(Dice& dice, Json& layout, const Dims& shape) {
  if (dice.chance(60)) return;
  if (dice.chance(40)) {
    layout["split"] = draw_split_in_pieces(dice);
    return;
  }
  Json& splits = layout["split"] = Json::array();
  while (std::ssize(splits) < shape.size())
    splits.push_back(dice.chance(60) ? Json(draw_split_in_pieces(dice))
                                     : dice.pick(Json{nullptr, nullptr, "chunk"}));
}

// What each mesh axis does.
struct Roles {
  std::vector<std::optional<Index>> dims;
  std::vector<bool> is_partial;
};

void write_placements(Dice& dice, const Roles& roles, Json& layout) {
  const bool is_long = dice.chance(15);
  Words words;
  for (std::size_t axis = 0; axis < roles.dims.size(); ++axis) {
    const std::optional<Index>& dim = roles.dims[axis];
    if (roles.is_partial[axis]) {
      words.emplace_back(is_long ? "Partial()" : "P");
    } else if (!dim) {
      words.emplace_back(is_long ? "Replicate()" : "R");
    } else if (dice.chance(20)) {
      const char* form = is_long ? "_StridedShard(dim={}, sf={})" : "_S({}, {})";
      words.push_back(fmt::format(fmt::runtime(form), *dim, dice.between(2, 4)));
    } else {
      words.push_back(fmt::format(fmt::runtime(is_long ? "Shard(dim={})" : "S({})"), *dim));
    }
  }
  layout["placements"] = words;
  if (dice.chance(20)) layout["placements"] = is_long ? "(" + join(words) + ")" : join(words, "");
}

void write_spec(Dice& dice, const Roles& roles, const Json& mesh, int ndim, Json& layout) {
  Words names;
  for (const auto& axis : mesh.items()) names.push_back(axis.key());
  std::vector<Words> by_dim(ndim);
  for (const Index axis : dice.shuffled(std::ssize(names))) {
    if (const std::optional<Index>& dim = roles.dims[axis]) by_dim[*dim].push_back(names[axis]);
    if (roles.is_partial[axis]) layout["partial"].push_back(names[axis]);
  }
  layout["spec"] = by_dim;
  if (dice.chance(70)) return;
  Words entries;
  for (const Words& axes : by_dim)
    entries.push_back(axes.empty() ? "None" : "('" + join(axes, "', '") + "',)");
  layout["spec"] = "P(" + join(entries) + ")";
}

}  // namespace

Json draw_mesh(Dice& dice) {
  Json grid = draw_grid(dice, dice.between(1, 3));
  if (dice.chance(60)) return grid;
  const Words names = {"dp", "cp", "tp"};
  Json named = Json::object();
  for (const Index axis : dice.shuffled(std::ssize(grid))) named[names[axis]] = grid[axis];
  return named;
}

Json draw_rank_grid(Dice& dice) {
  Json grid{{"partition", draw_grid(dice, dice.between(1, 3))}};
  maybe_move_ranks(dice, grid, Json(grid["partition"]));
  return grid;
}

Json draw_partition(Dice& dice, const Dims& shape) {
  const Json grid = draw_grid(dice, shape.size());
  Json layout{{"partition", grid}, {"allow_empty", true}};
  maybe_move_ranks(dice, layout, grid);
  if (dice.chance(20)) layout["split"] = "chunk";
  maybe_cut_into_pieces(dice, layout, shape);
  if (dice.chance(80)) return layout;
  layout["sizes"] = Json::array();
  for (int d = 0; d < shape.size(); ++d) {
    std::vector<Index> sizes(grid[d].get<Index>());
    Index left = shape[d];
    for (std::size_t part = 0; part + 1 < sizes.size(); ++part) {
      sizes[part] = dice.between(0, left);
      left -= sizes[part];
    }
    sizes.back() = left;
    layout["sizes"].push_back(sizes);
  }
  return layout;
}

Json draw_layout(Dice& dice, const Dims& shape, const Json& case_mesh, const Words& reductions) {
  if (dice.chance(45)) return draw_partition(dice, shape);
  Json layout = Json::object();
  Json mesh = case_mesh;
  if (dice.chance(20)) {
    mesh = layout["mesh"] = draw_mesh(dice);
    maybe_move_ranks(dice, layout, mesh);
  }
  Roles roles;
  for (std::size_t axis = 0; axis < mesh.size(); ++axis) {
    const bool partial = !reductions.empty() && dice.chance(20);
    const bool cuts = !shape.empty() && dice.chance(70) && !partial;
    roles.is_partial.push_back(partial);
    roles.dims.push_back(cuts ? std::optional(dice.between(0, shape.size() - 1)) : std::nullopt);
    if (partial) layout["reduce"] = dice.chance(70) ? "sum" : dice.pick(reductions);
  }
  if (mesh.is_object() && dice.chance(60)) {
    write_spec(dice, roles, mesh, shape.size(), layout);
  } else {
    write_placements(dice, roles, layout);
  }
  maybe_cut_into_pieces(dice, layout, shape);
  return layout;
}

}  // namespace distop
