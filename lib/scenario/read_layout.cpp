#include <charconv>

#include "scenario/read.hpp"

namespace distop {
namespace {

Mesh read_mesh(const Node& shape_node, const std::optional<Node>& ranks) {
  const bool is_mesh = shape_node.path().ends_with("mesh");
  const Json& json = shape_node.json();
  if (is_mesh && json.is_array() &&
      std::ranges::any_of(json, [](const Json& e) { return e.is_array() || e == 0; })) {
    Dims shape;
    for (const Json* level = &json; level->is_array() && !level->empty() && shape.size() < 4;
         level = &level->front()) {
      shape.push_back(std::ssize(*level));
    }
    Json flat = Json::array();
    for (const Json& rank : json.flatten()) flat.push_back(rank);
    fail(Code::bad_value, shape_node.path(),
         "\"mesh\" is the shape of the grid, not a list of rank ids. Write \"mesh\": {}, "
         "\"ranks\": {}.",
         to_text(shape), to_text(flat).substr(0, 200));
  }
  // Work has one loop more than a tensor has dimensions.
  const bool is_work = shape_node.path().find("work.") != std::string::npos;
  const Dims shape = shape_node.dims(1, max_tensor_dims + (is_work ? 1 : 0));
  Index room = max_ranks;
  for (const Index extent : shape) room /= extent;
  if (room == 0)
    fail(Code::too_large, shape_node.path(), "the grid {} is beyond the limit of {} ranks.",
         to_text(shape), max_ranks);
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

// Hands out each mesh axis once.
class Axes {
 public:
  explicit Axes(const Mesh& mesh) : shape_(mesh.shape()) {}

  Dims take(const Node& node, bool none_allowed) {
    Dims axes;
    for (const Node& entry : node.one_or_many()) {
      const Index axis = entry.integer(none_allowed && !node.json().is_array() ? -1 : 0);
      if (axis >= shape_.size())
        fail(Code::bad_value, entry.path(), "the mesh {} has no axis {}.", to_text(shape_), axis);
      if (used_.contains(axis))
        fail(Code::bad_layout, entry.path(), "mesh axis {} is used twice.", axis);
      if (axis < 0) continue;
      used_.push_back(axis);
      axes.push_back(axis);
    }
    return axes;
  }

 private:
  Dims shape_;
  Dims used_;
};

void read_mapping(const Node& node, LayoutRequest& request) {
  Axes axes(request.mesh);
  if (const auto mapping = node.find("dims_mapping")) {
    request.key = "dims_mapping";
    std::vector<Dims>& by_dim = request.axes_by_dim.emplace();
    for (const Node& entry : mapping->elements()) by_dim.push_back(axes.take(entry, true));
  }
  const auto partial = node.find("partial");
  const Dims listed = partial ? axes.take(*partial, false) : Dims{};
  for (int axis = 0; axis < request.mesh.shape().size(); ++axis) {
    if (listed.contains(axis)) request.partial.push_back(axis);
  }
}

struct Placement {
  char kind = 0;
  std::string argument;
};

// "S0", "S(0)", "Shard(dim=0)", "R", "Replicate()", "P", "Partial(reduce_op='avg')".
Placement split_placement(const Node& node) {
  std::string text = lower_case(node.text());
  std::erase_if(text, [](char c) { return c == ' ' || c == '\'' || c == '"'; });
  const std::size_t end =
      std::min(text.find_first_not_of("abcdefghijklmnopqrstuvwxyz"), text.size());
  const std::string word = text.substr(0, end);
  std::string argument = text.substr(end);
  if (argument.starts_with('(') && argument.ends_with(')'))
    argument = argument.substr(1, argument.size() - 2);
  for (const std::string_view name : {"dim=", "reduce_op="}) {
    if (argument.starts_with(name)) argument.erase(0, name.size());
  }
  const Words known = {"s", "shard", "r", "replicate", "p", "partial"};
  return {std::ranges::find(known, word) == known.end() ? '?' : word[0], argument};
}

void read_placements(const Node& list, bool reduce_is_stated, LayoutRequest& request) {
  request.key = "placements";
  const std::vector<Node> entries = list.elements();
  if (std::ssize(entries) != request.mesh.shape().size()) {
    fail(Code::ndim_mismatch, list.path(),
         "has length {}, but it needs one entry for each axis of the mesh {}.", entries.size(),
         to_text(request.mesh.shape()));
  }
  for (const Node& entry : entries) {
    const auto [kind, argument] = split_placement(entry);
    Index dim = 0;
    const auto parsed = std::from_chars(argument.data(), argument.data() + argument.size(), dim);
    const bool is_number =
        parsed.ec == std::errc() && parsed.ptr == argument.data() + argument.size();
    if (kind == '?' || (kind == 's' && !is_number) || (kind == 'r' && !argument.empty())) {
      entry.refuse(R"x(a placement such as "S0", "Shard(0)", "R" or "P")x");
    }
    if (kind == 'p' && (!argument.empty() || !reduce_is_stated)) {
      const Json word = argument.empty() ? "sum" : argument;
      const auto reduce =
          static_cast<Reduce>(Node(word, entry.path()).choice(words_of(reduce_names)));
      if (reduce != request.reduce && (reduce_is_stated || !request.partial.empty())) {
        fail(Code::unsupported, entry.path(),
             "a tensor's partial axes must all combine in one way.");
      }
      request.reduce = reduce;
    }
    if (kind == 'p') request.partial.push_back(std::ssize(request.dim_by_axis));
    request.dim_by_axis.push_back(kind == 's' ? std::optional(dim) : std::nullopt);
  }
}

void read_cuts(const Node& node, LayoutRequest& request) {
  if (const auto split = node.find("split"))
    request.split = static_cast<Split>(split->choice(words_of(split_names)));
  if (const auto allow = node.find("allow_empty")) request.allow_empty = allow->flag();
  const auto sizes = node.find("sizes");
  if (!sizes) return;
  auto& by_dim = request.sizes.emplace();
  for (const Node& dim : sizes->elements()) {
    auto& lengths = by_dim.emplace_back();
    if (dim.json().is_null()) continue;
    std::vector<Index>& listed = lengths.emplace();
    for (const Node& size : dim.elements()) listed.push_back(size.integer(0));
  }
}

void refuse_together(const Node& node, const char* key, const Words& others) {
  for (const std::string& other : others) {
    if (node.find(key) && node.find(other)) {
      fail(Code::bad_layout, node.path_of(other),
           "\"{}\" and \"{}\" are two ways to state a layout. Keep one.", key, other);
    }
  }
}

}  // namespace

std::optional<LayoutRequest> read_layout(const Node& node, const Node& outer) {
  refuse_together(node, "partition", {"mesh", "dims_mapping", "placements", "partial"});
  refuse_together(node, "placements", {"dims_mapping", "partial"});
  LayoutRequest request;
  request.path = node.path();
  request.key = "mesh";
  const auto ranks = node.find("ranks");
  const auto reduce = node.find("reduce");
  if (reduce) request.reduce = static_cast<Reduce>(reduce->choice(words_of(reduce_names)));

  if (const auto partition = node.find("partition")) {
    request.key = "partition";
    request.mesh = read_mesh(*partition, ranks);
    std::vector<Dims>& by_dim = request.axes_by_dim.emplace();
    for (int d = 0; d < request.mesh.shape().size(); ++d) by_dim.push_back({d});
  } else if (const auto own = node.find("mesh");
             own || node.find("dims_mapping") || node.find("placements") || node.find("partial")) {
    if (!own && !outer.find("mesh")) {
      fail(Code::missing_key, node.path_of("mesh"),
           "this layout needs a \"mesh\", here or in the case.");
    }
    request.mesh = own ? read_mesh(*own, ranks)
                       : read_mesh(outer.at("mesh"), ranks ? ranks : outer.find("ranks"));
    request.split = Split::chunk;
    if (const auto placements = node.find("placements")) {
      read_placements(*placements, reduce.has_value(), request);
    } else {
      read_mapping(node, request);
    }
  } else if (ranks || node.find("sizes")) {
    fail(Code::missing_key, node.path_of("partition"),
         "\"{}\" needs a \"partition\" or a mesh layout.", ranks ? "ranks" : "sizes");
  } else {
    read_cuts(node, request);
    return std::nullopt;
  }
  if (request.partial.empty()) request.reduce = Reduce::sum;
  read_cuts(node, request);
  return request;
}

}  // namespace distop
