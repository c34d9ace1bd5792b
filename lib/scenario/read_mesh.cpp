#include "scenario/read.hpp"

namespace distop {
namespace {

void refuse_rank_ids(const Node& node) {
  const Json& json = node.json();
  if (!node.path().ends_with("mesh") || !json.is_array() ||
      std::ranges::none_of(json, [](const Json& e) { return e.is_array() || e == 0; }))
    return;
  Dims shape;
  for (const Json* level = &json; level->is_array() && !level->empty() && shape.size() < 4;
       level = &level->front()) {
    shape.push_back(std::ssize(*level));
  }
  Json flat = Json::array();
  for (const Json& rank : json.flatten()) flat.push_back(rank);
  fail(Code::bad_value, node.path(),
       "\"mesh\" is the shape of the grid, not a list of rank ids. Write \"mesh\": {}, "
       "\"ranks\": {}.",
       to_text(shape), to_text(flat).substr(0, 200));
}

// A list of lengths, or an object of them by the axes' names, which go into `names`.
Dims read_grid(const Node& node, Words& names) {
  constexpr std::size_t longest_name = 64;
  // Work has one loop more than a tensor has dimensions.
  const int most_axes = max_tensor_dims + (node.path().find("work.") != std::string::npos ? 1 : 0);
  if (node.json().is_array() || !node.path().ends_with("mesh")) return node.dims(1, most_axes);
  if (!node.json().is_object()) node.refuse(R"(a list such as [2, 4], or {"dp": 2, "tp": 4})");
  Dims shape;
  for (const auto& [name, length] : node.members()) {
    if (shape.size() == most_axes)
      fail(Code::too_large, node.path(), "has more than the limit of {} axes.", most_axes);
    if (name.empty() || name.size() > longest_name || printable(name) != name) {
      fail(Code::bad_value, node.path(), "an axis's name is 1 to {} printable characters.",
           longest_name);
    }
    names.push_back(name);
    shape.push_back(length.integer(1));
  }
  return shape;
}

Mesh with_ranks(const Dims& shape, const std::optional<Node>& ranks) {
  if (!ranks) return Mesh(shape);
  if (ranks->json().is_object()) {
    ranks->allow_keys({"start"});
    return Mesh(shape, ranks->at("start").integer(0, max_ranks - volume(shape)));
  }
  std::vector<Index> listed;
  for (const Node& rank : ranks->elements()) listed.push_back(rank.integer(0, max_ranks - 1));
  if (std::ssize(listed) != volume(shape)) {
    fail(Code::bad_layout, ranks->path(), "lists {}, but the grid {} has {}.",
         counted(std::ssize(listed), "rank"), to_text(shape), volume(shape));
  }
  Mesh mesh(shape, listed);
  for (Index n = 1; n < mesh.size(); ++n) {
    const Index rank = listed[mesh.position_by_rank(n)];
    if (rank == listed[mesh.position_by_rank(n - 1)])
      fail(Code::bad_layout, ranks->path(), "rank {} is listed twice.", rank);
  }
  return mesh;
}

}  // namespace

Mesh read_mesh(const Node& grid, const std::optional<Node>& ranks) {
  refuse_rank_ids(grid);
  Words names;
  const Dims shape = read_grid(grid, names);
  Index room = max_ranks;
  for (const Index extent : shape) room /= extent;
  if (room == 0)
    fail(Code::too_large, grid.path(), "the grid {} is beyond the limit of {} ranks.",
         to_text(shape), max_ranks);
  Mesh mesh = with_ranks(shape, ranks);
  if (!names.empty()) mesh.set_names(std::move(names));
  return mesh;
}

Index axis_named(const Mesh& mesh, const std::string& name, const std::string& path) {
  const auto found = std::ranges::find(mesh.names(), name);
  if (found != mesh.names().end()) return found - mesh.names().begin();
  const std::string shown = name.substr(0, 200);
  if (mesh.names().empty()) {
    fail(
        Code::bad_value, path,
        R"(the axes of the mesh {} have no names. To use "{}", write it as in "mesh": {{"dp": 2, "tp": 4}}.)",
        to_text(mesh), shown);
  }
  fail(Code::bad_value, path, "the mesh {} has no axis \"{}\". {}", to_text(mesh), shown,
       suggestion(shown, mesh.names()));
}

}  // namespace distop
