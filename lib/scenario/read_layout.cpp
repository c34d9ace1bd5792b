#include "scenario/printed.hpp"
#include "scenario/read.hpp"

namespace distop {
namespace {

// Hands out each mesh axis once.
class Axes {
 public:
  explicit Axes(const Mesh& mesh) : mesh_(&mesh) {}

  // One or a list, by number or by name. With `none_allowed`, -1 or null stands for none.
  Dims take(const Node& node, bool none_allowed) {
    Dims axes;
    if (none_allowed && node.json().is_null()) return axes;
    for (const Node& entry : node.one_or_many()) {
      const Index axis = entry.json().is_string()
                             ? axis_named(*mesh_, entry.text(), entry.path())
                             : entry.integer(none_allowed && !node.json().is_array() ? -1 : 0);
      if (axis >= mesh_->shape().size())
        fail(Code::bad_value, entry.path(), "the mesh {} has no axis {}.", to_text(*mesh_), axis);
      if (used_.contains(axis))
        fail(Code::bad_layout, entry.path(), "mesh {} is used twice.", axes_text(*mesh_, {axis}));
      if (axis < 0) continue;
      used_.push_back(axis);
      axes.push_back(axis);
    }
    return axes;
  }

  std::vector<Dims> take_by_dim(const Node& list) {
    std::vector<Dims> by_dim;
    for (const Node& entry : list.elements()) by_dim.push_back(take(entry, true));
    return by_dim;
  }

 private:
  const Mesh* mesh_;
  Dims used_;
};

// From `dims_mapping` or `spec`, and `partial`.
void read_mapping(const Node& node, LayoutRequest& request) {
  Axes axes(request.mesh);
  Dims partial;
  const auto spec = node.find("spec");
  if (const auto mapping = spec ? spec : node.find("dims_mapping")) {
    request.key = spec ? "spec" : "dims_mapping";
    if (spec && spec->json().is_string()) {
      const PrintedSpec printed = read_printed_spec(*spec);
      request.axes_by_dim = axes.take_by_dim({printed.dims, spec->path()});
      partial = axes.take({printed.unreduced, spec->path()}, false);
      axes.take({printed.reduced, spec->path()}, false);  // these hold replicas
    } else {
      request.axes_by_dim = axes.take_by_dim(*mapping);
    }
  }
  if (const auto listed = node.find("partial"))
    partial = joined(partial, axes.take(*listed, false));
  for (int axis = 0; axis < request.mesh.shape().size(); ++axis) {
    if (partial.contains(axis)) request.partial.push_back(axis);
  }
}

// A placement, and where the scenario has it.
struct StatedPlacement {
  PrintedPlacement printed;
  std::string path;
};

std::vector<StatedPlacement> stated_placements(const Node& node) {
  std::vector<StatedPlacement> all;
  for (const Node& entry : node.json().is_string() ? std::vector{node} : node.elements()) {
    const std::vector<PrintedPlacement> printed = read_printed_placements(entry);
    if (printed.size() != 1 && !node.json().is_string())
      entry.refuse("the placement of one mesh axis");
    for (const PrintedPlacement& placement : printed) all.push_back({placement, entry.path()});
  }
  return all;
}

constexpr std::string_view jax_goes_in_spec = R"(JAX's PartitionSpec goes in "spec")";

Reduce reduce_of(const StatedPlacement& stated) {
  const Json word = stated.printed.reduce.empty() ? "sum" : stated.printed.reduce;
  try {
    return static_cast<Reduce>(Node(word, stated.path).choice(words_of(reduce_names)));
  } catch (const Error& error) {
    if (!stated.printed.text.starts_with("p(")) throw;
    fail(error.code(), error.path(), "{} Here P is a partial, and {}.", error.what(),
         jax_goes_in_spec);
  }
}

void read_partial(const StatedPlacement& stated, bool reduce_is_stated, LayoutRequest& request) {
  if (stated.printed.text == "p()") {
    request.warnings.push_back(fmt::format("{}: P() is a partial sum here, not a replica. {}.",
                                           stated.path, jax_goes_in_spec));
  }
  if (stated.printed.reduce.empty() && reduce_is_stated) return;
  const Reduce reduce = reduce_of(stated);
  if (reduce != request.reduce && (reduce_is_stated || !request.partial.empty()))
    fail(Code::unsupported, stated.path, "a tensor's partial axes must all combine in one way.");
  request.reduce = reduce;
}

// An order that is left out or repeated would silently become that of the mesh.
void require_whole_order(const std::vector<StatedPlacement>& all, const StatedPlacement& stated) {
  const PrintedPlacement& own = stated.printed;
  if (!own.turn) return;
  for (const StatedPlacement& other : all) {
    const PrintedPlacement& printed = other.printed;
    if (&other == &stated || printed.kind != PrintedPlacement::shard || printed.dim != own.dim)
      continue;
    if (printed.turn && printed.turn != own.turn) continue;
    fail(Code::bad_layout, other.path,
         "if one shard of dimension {} has an order, each needs one, and no two the same.",
         own.dim);
  }
}

void read_placements(const Node& node, bool reduce_is_stated, LayoutRequest& request) {
  request.key = "placements";
  const std::vector<StatedPlacement> all = stated_placements(node);
  for (Index axis = 0; axis < std::min<Index>(std::ssize(all), Dims::capacity); ++axis) {
    const PrintedPlacement& placement = all[axis].printed;
    require_whole_order(all, all[axis]);
    if (placement.kind == PrintedPlacement::shard)
      request.shards.push_back({axis, placement.dim, placement.split_factor});
    if (placement.kind != PrintedPlacement::partial) continue;
    read_partial(all[axis], reduce_is_stated, request);
    request.partial.push_back(axis);
  }
  if (std::ssize(all) != request.mesh.shape().size()) {
    fail(Code::ndim_mismatch, node.path(),
         "has length {}, but it needs one entry for each axis of the mesh {}.{}", all.size(),
         to_text(request.mesh),
         request.warnings.empty() ? "" : fmt::format(" {}.", jax_goes_in_spec));
  }
  std::ranges::stable_sort(request.shards, {}, [&](const LayoutRequest::Shard& shard) {
    return all[shard.axis].printed.turn.value_or(0);
  });
}

void read_splits(const Node& node, LayoutRequest& request) {
  if (!node.json().is_array()) {
    const Split split = read_split(node);
    if (split.is_plain()) {
      request.plain_split = split;
    } else {
      request.split = split;
    }
    return;
  }
  auto& by_dim = request.split_by_dim.emplace();
  for (const Node& entry : node.elements())
    by_dim.push_back(entry.json().is_null() ? std::nullopt : std::optional(read_split(entry)));
}

void read_cuts(const Node& node, LayoutRequest& request) {
  if (const auto split = node.find("split")) read_splits(*split, request);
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
  refuse_together(node, "partition", {"mesh", "dims_mapping", "placements", "spec", "partial"});
  refuse_together(node, "placements", {"dims_mapping", "spec", "partial"});
  refuse_together(node, "spec", {"dims_mapping"});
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
  } else if (const auto own = node.find("mesh"); own || node.find("dims_mapping") ||
                                                 node.find("placements") || node.find("spec") ||
                                                 node.find("partial")) {
    if (!own && !outer.find("mesh")) {
      fail(Code::missing_key, node.path_of("mesh"),
           "this layout needs a \"mesh\", here or in the case.");
    }
    request.mesh = own ? read_mesh(*own, ranks)
                       : read_mesh(outer.at("mesh"), ranks ? ranks : outer.find("ranks"));
    request.plain_split = {Split::chunk};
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
