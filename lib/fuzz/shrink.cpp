#include "fuzz/shrink.hpp"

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

// Every document that differs from `root` by one simplification at or below `at`, boldest first.
void simplify(const Json& root, const Json::json_pointer& at, std::vector<Json>& candidates) {
  const Json& node = root[at];
  const auto change = [&](auto edit) { edit(candidates.emplace_back(root)[at]); };
  if (node.is_number_integer()) {
    const auto value = node.get<Index>();
    for (const Index smaller : {Index{1}, value / 2, value - 1}) {
      if (smaller < value && smaller >= 0) change([&](Json& json) { json = smaller; });
    }
  } else if (node.is_object()) {
    for (const auto& member : node.items()) change([&](Json& json) { json.erase(member.key()); });
    for (const auto& member : node.items()) simplify(root, at / member.key(), candidates);
  } else if (node.is_array()) {
    if (at.to_string() == "/steps" && node.size() > 1)
      change([&](Json& json) { json.erase(json.size() - 1); });
    for (std::size_t i = 0; i < node.size(); ++i) simplify(root, at / i, candidates);
  }
}

// Takes one dimension, counted from the end, out of every list that has an entry per dimension.
void drop_dimension(Json& json, std::size_t from_end) {
  static const Words lists = {"shape",       "local_shape",  "partition", "sizes",
                              "kernel_size", "stride",       "padding",   "dilation",
                              "halo",        "scale_factor", "size",      "output_padding"};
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
    simplify(failing, Json::json_pointer(), candidates);
    const auto smaller = std::ranges::find_if(
        candidates, [&](const Json& candidate) { return is_valid(candidate) && fails(candidate); });
    progress = smaller != candidates.end();
    if (progress) failing = *smaller;
  }
  return failing;
}

}  // namespace distop
