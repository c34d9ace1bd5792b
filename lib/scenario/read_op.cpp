#include <map>

#include "ops/registry.hpp"
#include "scenario/read.hpp"

namespace distop {
namespace {

// Params are held as float64, and a window's arithmetic multiplies two of them.
constexpr Index largest_param = Index{1} << 53;
constexpr Index largest_window_param = Index{1} << 40;
constexpr std::size_t longest_list = Dims::capacity;

double read_number(const Node& node, const ParamInfo& info) {
  if (info.kind == ParamKind::real || info.kind == ParamKind::reals)
    return info.least < 0 ? node.real() : node.non_negative();
  const bool is_axis = info.kind == ParamKind::axis || info.kind == ParamKind::axes ||
                       info.kind == ParamKind::mesh_axes;
  const Index most = info.kind == ParamKind::integer ? largest_param : largest_window_param;
  // Python's way to say "to the end" is a huge number.
  if (info.least < 0 && info.kind == ParamKind::integer && node.json().is_number() &&
      node.real() > 0x1p53)
    return 0x1p53;
  return static_cast<double>(
      node.integer(is_axis || info.least < 0 ? -most : static_cast<Index>(info.least), most));
}

[[noreturn]] void refuse_flat_widths(const Node& node) {
  const Json& flat = node.json();
  if (flat.size() % 2 != 0 || flat.size() > 2 * longest_list)
    node.refuse("a list of [before, after] pairs");
  Json pairs = Json::array();
  for (std::size_t i = flat.size(); i > 0; i -= 2)
    pairs.push_back(Json::array({flat[i - 2], flat[i - 1]}));
  fail(Code::bad_value, node.path(),
       "takes one [before, after] pair per dimension, in the dimensions' order. F.pad's flat list "
       "{} is written {}.",
       join(split(to_text(flat), ',')), join(split(to_text(pairs), ',')));
}

Param read_param(const Node& node, const ParamInfo& info) {
  Param param;
  if (info.kind == ParamKind::flag) {
    param.numbers = {node.flag() ? 1.0 : 0.0};
    return param;
  }
  if (info.kind == ParamKind::text) {
    param.word = node.text();
    return param;
  }
  if (info.kind == ParamKind::lengths) {
    param.list = true;
    for (const Node& entry : node.elements()) param.numbers.push_back(read_number(entry, info));
    return param;
  }
  const bool is_one_choice = info.kind == ParamKind::choice ||
                             (info.kind == ParamKind::choices && !node.json().is_array());
  if (is_one_choice || (node.json().is_string() && !info.choices.empty())) {
    param.word = info.choices[node.choice(info.choices)];
    return param;
  }
  const bool takes_pairs = info.kind == ParamKind::widths || info.kind == ParamKind::padding;
  const bool takes_list = info.kind != ParamKind::integer && info.kind != ParamKind::real &&
                          info.kind != ParamKind::axis;
  param.list = takes_list && node.json().is_array();
  if (param.list && info.kind == ParamKind::widths && !node.json().empty() &&
      std::ranges::none_of(node.json(), &Json::is_array)) {
    refuse_flat_widths(node);
  }
  if (param.list && node.json().size() > longest_list) {
    fail(Code::ndim_mismatch, node.path(), "has {} entries, more than any tensor has dimensions.",
         node.json().size());
  }
  const std::vector<Node> entries = param.list ? node.elements() : std::vector{node};
  for (const Node& entry : entries) {
    if (info.kind == ParamKind::choices) {
      param.words.push_back(info.choices[entry.choice(info.choices)]);
      continue;
    }
    if (info.kind == ParamKind::mesh_axes) {
      // A name gets its number once the grid is known.
      const bool is_name = entry.json().is_string() && !entry.text().empty();
      param.words.push_back(is_name ? entry.text() : "");
      param.numbers.push_back(is_name ? 0 : read_number(entry, info));
      continue;
    }
    const bool is_pair = takes_pairs && param.list && entry.json().is_array();
    if (is_pair && entry.json().size() != 2) entry.refuse("a [before, after] pair");
    param.numbers.push_back(read_number(is_pair ? entry.elements()[0] : entry, info));
    param.after.push_back(is_pair ? read_number(entry.elements()[1], info) : param.numbers.back());
  }
  return param;
}

}  // namespace

Words other_spellings(const ParamInfo& param) {
  static const std::map<std::string, Words> spellings = {{"keep_dim", {"keepdim", "keepdims"}},
                                                         {"axis", {"dim", "dims", "axes"}},
                                                         {"perm", {"dims"}},
                                                         {"shift", {"shifts"}},
                                                         {"p", {"ord"}},
                                                         {"groups", {"num_groups"}},
                                                         {"stop", {"end"}},
                                                         {"causal", {"is_causal"}},
                                                         {"window", {"sliding_window"}},
                                                         {"padding_mode", {"mode"}},
                                                         {"affine", {"elementwise_affine"}},
                                                         {"transpose_a", {"transpose_x"}},
                                                         {"transpose_b", {"transpose_y"}}};
  const auto found = spellings.find(param.name);
  return found == spellings.end() ? Words() : found->second;
}

const ParamInfo* find_param(const OpInfo& op, const std::string& key) {
  auto found = std::ranges::find(op.params, key, &ParamInfo::name);
  if (found == op.params.end()) {
    found = std::ranges::find_if(op.params, [&](const ParamInfo& param) {
      return std::ranges::count(other_spellings(param), key) > 0;
    });
  }
  return found == op.params.end() ? nullptr : &*found;
}

const OpInfo& read_op(const Node& name, const std::optional<Node>& params) {
  // One that yields may have a plugin's op in its place, under another spelling.
  const OpInfo* exact = find_op(name.text());
  if (exact != nullptr && !exact->yields_to_plugins) return *exact;
  const std::string wanted = plain_spelling(name.text());
  const auto is_given = [&](const ParamInfo& param) { return params && params->find(param.name); };
  const OpInfo* found = nullptr;
  Words names;
  for (const OpInfo& op : all_ops()) {
    names.push_back(op.name);
    const bool is_alias = std::ranges::count(op.aliases, wanted) > 0;
    const bool is_named = plain_spelling(op.name) == wanted;
    if (is_named && op.shadows_built_in) return op;
    if (found == nullptr && (is_alias || is_named)) found = &op;
    // Of ops that share an alias, a later one is meant if the case gives a parameter of it.
    if (is_alias && std::ranges::any_of(op.params, is_given)) found = &op;
  }
  if (found != nullptr) return *found;
  fail(Code::unknown_op, name.path(), "unknown op \"{}\". {} `distop ops` lists them all.",
       name.text(), suggestion(name.text(), names));
}

Params read_params(const OpInfo& op, const std::optional<Node>& params,
                   const std::optional<Node>& shared) {
  Params result;
  for (const ParamInfo& info : op.params) result.declare(info.name);
  std::vector<std::pair<std::string, Node>> given;
  if (params) given = params->members();
  for (const auto& [key, node] : given) {
    const ParamInfo* info = find_param(op, key);
    if (info == nullptr) {
      Words names;
      for (const ParamInfo& param : op.params) names.push_back(param.name);
      fail(Code::unknown_key, node.path(), "{} has no parameter \"{}\". {}", op.name, key,
           op.advice.contains(key) ? op.advice.at(key) : suggestion(key, names));
    }
    if (result.has(info->name))
      fail(Code::bad_value, node.path(), "\"{}\" is given twice, in two spellings.", info->name);
    result.set(info->name, read_param(node, *info));
  }
  const Params usual = shared ? read_params(op, shared) : Params();
  for (const ParamInfo& info : op.params) {
    if (shared && !result.has(info.name) && usual.has(info.name))
      result.set(info.name, usual[info.name]);
    if (result.has(info.name) || info.fallback.empty()) continue;
    result.set(info.name, read_param(Node(Json::parse(info.fallback), info.name), info));
  }
  return result;
}

}  // namespace distop
