#include "fuzz/shrink.hpp"

#include "scenario/printed.hpp"
#include "scenario/read.hpp"

namespace distop {
namespace {

bool is_valid(const Json& json) {
  try {
    make_plan(read_case(json, "", 0));
    return true;
  } catch (const Error&) {
    return false;
  } catch (const InternalError&) {
    return false;  // another fault than the one that is being shrunk
  }
}

// Plainer ways to fill the place of a word in a layout. `key` is that of the member which holds it.
std::vector<Json> plainer_words(const std::string& key, const Json& word, bool is_entry) {
  const Node node(word, key);
  if (key == "split") {
    const Split split = read_split(node);
    std::vector<Json> plainer;
    if (is_entry) plainer.emplace_back(nullptr);
    if (split.count > 1) plainer.emplace_back(to_text(Split{split.kind, split.count - 1}));
    return plainer;
  }
  if (key == "spec") return std::vector<Json>(1, is_entry ? Json() : read_printed_spec(node).dims);
  if (key != "placements") return {};
  const std::vector<PrintedPlacement> placements = read_printed_placements(node);
  if (!is_entry) {
    Json list = Json::array();
    for (const PrintedPlacement& placement : placements) list.push_back(placement.text);
    return std::vector<Json>(1, list);
  }
  const PrintedPlacement& placement = placements.at(0);
  std::vector<Json> plainer;
  if (placement.kind != PrintedPlacement::replicate) plainer.emplace_back("R");
  if (const auto& factor = placement.split_factor) {
    plainer.emplace_back(fmt::format("S{}", placement.dim));
    if (*factor > 2) plainer.emplace_back(fmt::format("_S({}, {})", placement.dim, *factor - 1));
  }
  return plainer;
}

// Every document that differs from `root` by one simplification at or below `at`, boldest first.
void simplify(const Json& root, const Json::json_pointer& at, const std::string& key,
              std::vector<Json>& candidates) {
  const Json& node = root[at];
  const auto change = [&](auto edit) { edit(candidates.emplace_back(root)[at]); };
  if (node.is_number_integer()) {
    const auto value = node.get<Index>();
    for (const Index smaller : {Index{1}, value / 2, value - 1}) {
      if (smaller < value && smaller >= 0) change([&](Json& json) { json = smaller; });
    }
  } else if (node.is_string()) {
    for (const Json& plainer : plainer_words(key, node, /*is_entry=*/at.back() != key))
      change([&](Json& json) { json = plainer; });
  } else if (node.is_object()) {
    for (const auto& member : node.items()) change([&](Json& json) { json.erase(member.key()); });
    for (const auto& member : node.items())
      simplify(root, at / member.key(), member.key(), candidates);
  } else if (node.is_array()) {
    if (at.to_string() == "/steps" && node.size() > 1)
      change([&](Json& json) { json.erase(json.size() - 1); });
    if (key == "spec" && at.back() != key && !node.empty())
      change([&](Json& json) { json.erase(json.size() - 1); });
    for (std::size_t i = 0; i < node.size(); ++i) simplify(root, at / i, key, candidates);
  }
}

// Takes one dimension, counted from the end, out of every list that has an entry per dimension.
void drop_dimension(Json& json, std::size_t from_end) {
  static const Words lists = {"shape",       "local_shape",  "partition",    "sizes",
                              "kernel_size", "stride",       "padding",      "dilation",
                              "halo",        "scale_factor", "size",         "output_padding",
                              "split",       "spec",         "dims_mapping", "padding_mode"};
  if (!json.is_structured()) return;
  for (auto member = json.begin(); member != json.end(); ++member) {
    const bool per_dim =
        json.is_object() && std::ranges::count(lists, member.key()) > 0 && member->is_array();
    if (per_dim && member->size() > from_end) member->erase(member->size() - 1 - from_end);
    if (!per_dim) drop_dimension(*member, from_end);
  }
}

}  // namespace

Json shrink_case(Json failing, const std::function<bool(const Json&)>& fails) {
  const auto weight = [](const Json& json) { return to_text(json).size(); };
  for (bool progress = true; progress;) {
    std::vector<Json> candidates;
    for (std::size_t from_end = 0; from_end < max_tensor_dims; ++from_end) {
      drop_dimension(candidates.emplace_back(failing), from_end);
      if (weight(candidates.back()) == weight(failing)) candidates.pop_back();
    }
    simplify(failing, Json::json_pointer(), "", candidates);
    const auto smaller = std::ranges::find_if(
        candidates, [&](const Json& candidate) { return is_valid(candidate) && fails(candidate); });
    progress = smaller != candidates.end();
    if (progress) failing = *smaller;
  }
  return failing;
}

}  // namespace distop
