#include "search/space_of.hpp"

#include <numeric>

#include "fuzz/sizes/draw_sizes.hpp"
#include "scenario/printed.hpp"

namespace distop {
namespace {

constexpr Index longest_by_default = 12;

bool draws_layouts(const Declaration& declaration) {
  return declaration.has_own_layouts() && declaration.signature->axes.empty();
}

Words axes_of(const Declaration& declaration) {
  return draws_layouts(declaration) ? Words{"mesh0", "mesh1"} : declaration.signature->axes;
}

std::vector<Index> one_to(Index most) {
  std::vector<Index> values(most);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

// What is not JSON is a string. Python's words are read too.
Json value_of(const std::string& text) {
  if (text == "True" || text == "False") return text == "True";
  if (text == "None") return nullptr;
  const Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return value.is_discarded() ? Json(text) : value;
}

class SpaceMaker {
 public:
  SpaceMaker(const Declaration& declaration, const SearchOptions& options, Words& warnings)
      : declaration_(declaration), options_(options), warnings_(warnings) {}

  Space make() && {
    space_.signature = *declaration_.signature;
    for (const auto& [name, gradient] : declaration_.grads) {
      if (gradient) space_.gradients.push_back(*gradient);
    }
    space_.dtypes = declaration_.dtypes;
    space_.even = declaration_.even;
    space_.transposes = declaration_.framework == Framework::torch;
    space_.draws_layouts = draws_layouts(declaration_);
    space_.draws_summands = declaration_.framework == Framework::dtensor;
    make_meshes();
    if (space_.draws_layouts) fix_layouts();
    // On a large mesh, longer dimensions are needed for every rank to hold something.
    const Index longest = std::max(longest_by_default, 2 * volume(space_.meshes.back()));
    for (const std::string& name : space_.signature.sizes)
      space_.dims.push_back({name, stated(name, 0).value_or(one_to(longest))});
    for (const auto& param : declaration_.params.items()) {
      if (!declaration_.sizes.contains(param.key())) add_param(param.key(), param.value());
    }
    return std::move(space_);
  }

 private:
  std::optional<std::vector<Index>> stated(const std::string& name, Index least) const {
    if (const auto fixed = options_.fixed.find(name); fixed != options_.fixed.end())
      return std::vector{Node(value_of(fixed->second), "--sizes " + name).integer(least)};
    const auto own = declaration_.sizes.find(name);
    return own == declaration_.sizes.end() ? std::nullopt : std::optional(own->second);
  }

  void make_meshes() {
    double fewest = 1;
    for (const std::string& name : axes_of(declaration_))
      fewest *= static_cast<double>(stated(name, 1).value_or(std::vector<Index>{1})[0]);
    if (fewest > static_cast<double>(options_.ranks.value_or(most_processes))) {
      fail(Code::not_enough_ranks, "sizes",
           "the smallest mesh has {:.0f} ranks, which is more than {}. Raise --ranks.", fewest,
           options_.ranks.value_or(most_processes));
    }
    const Index most = options_.ranks.value_or(std::max(default_ranks, static_cast<Index>(fewest)));
    for (const std::string& name : axes_of(declaration_))
      space_.axes.push_back({name, stated(name, 1).value_or(one_to(most))});
    space_.meshes = meshes_within(space_.axes, most, space_.draws_layouts);
    for (int axis = 0; axis < std::ssize(space_.axes); ++axis) warn_of_unreached(axis, most);
    if (space_.axes.empty())
      warnings_.emplace_back("the signature names no mesh axis, so every case runs on one rank.");
    const auto has_idle_axis = [](const Dims& mesh) { return mesh.size() == 2 && mesh[0] == 1; };
    if (space_.draws_layouts && !std::ranges::all_of(space_.meshes, has_idle_axis))
      std::erase_if(space_.meshes, has_idle_axis);
  }

  void warn_of_unreached(int axis, Index most) {
    const auto& [name, lengths] = space_.axes[axis];
    const auto reaches = [&, longest = lengths.back()](const Dims& mesh) {
      return (axis < mesh.size() ? mesh[axis] : 1) == longest;
    };
    if (!stated(name, 1) || std::ranges::any_of(space_.meshes, reaches)) return;
    warnings_.push_back(
        fmt::format("{}={} is never drawn, since a mesh has at most {}. Raise --ranks.", name,
                    lengths.back(), counted(most, "rank")));
  }

  Dims read_roles(const SignedTensor& input, const Node& node) const {
    const std::vector<PrintedPlacement> placements = read_printed_placements(node);
    if (placements.size() > 2) node.refuse("placements for one or two mesh axes");
    Dims roles;
    for (const PrintedPlacement& placement : placements) {
      const bool sums = placement.kind == PrintedPlacement::partial;
      const bool cuts = placement.kind == PrintedPlacement::shard;
      const bool is_plain = !placement.split_factor && !placement.turn &&
                            (placement.reduce.empty() || placement.reduce == "sum");
      if (!is_plain || (sums && (!space_.draws_summands || input.limit)) ||
          (cuts && (placement.dim < 0 || placement.dim >= std::ssize(input.dims))))
        node.refuse(fmt::format("placements that {} can have, such as S0R", input.name));
      const Index uncut = sums ? summing : replicating;
      roles.push_back(cuts ? placement.dim : uncut);
    }
    return roles;
  }

  void fix_layouts() {
    for (int i = 0; i < std::ssize(space_.signature.inputs); ++i) {
      const SignedTensor& input = space_.signature.inputs[i];
      const auto fixed = options_.fixed.find(input.name + ".layout");
      if (fixed == options_.fixed.end()) continue;
      const Json text = fixed->second;
      const Node node(text, "--sizes " + fixed->first);
      const Dims& roles = space_.fixed_layouts[i] = read_roles(input, node);
      std::erase_if(space_.meshes, [&](const Dims& mesh) { return mesh.size() != roles.size(); });
      if (space_.meshes.empty()) node.refuse("one placement for each axis of the mesh");
    }
  }

  void add_param(const std::string& name, const Json& values) {
    ParamChoice& param = space_.params.emplace_back(ParamChoice{name, values, {}});
    const auto fixed = options_.fixed.find(name);
    for (Index place = 0; place < std::ssize(values); ++place) {
      if (fixed == options_.fixed.end() || value_text(values[place]) == fixed->second ||
          values[place] == value_of(fixed->second))
        param.places.push_back(place);
    }
    if (!param.places.empty()) return;
    // A slip such as "Ture" would be a string, and so true.
    const Json value = value_of(fixed->second);
    if (value.is_string() && std::ranges::none_of(values, &Json::is_string))
      Node(value, "--sizes " + name).refuse("a value such as " + value_text(values[0]));
    param.places = {std::ssize(values)};
    param.values.push_back(value);
  }

  const Declaration& declaration_;
  const SearchOptions& options_;
  Words& warnings_;
  Space space_;
};

}  // namespace

Words fixable_names(const Declaration& declaration) {
  if (!declaration.cases.is_null()) return {};
  Words names = declaration.signature->sizes;
  for (const std::string& axis : axes_of(declaration)) names.push_back(axis);
  for (const auto& param : declaration.params.items()) names.push_back(param.key());
  if (!draws_layouts(declaration)) return names;
  for (const SignedTensor& input : declaration.signature->inputs)
    names.push_back(input.name + ".layout");
  return names;
}

Space space_of(const Declaration& declaration, const SearchOptions& options, Words& warnings) {
  return SpaceMaker(declaration, options, warnings).make();
}

}  // namespace distop
