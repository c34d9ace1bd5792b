#include "scenario/printed.hpp"

#include <charconv>

#include "core/reduce.hpp"

namespace distop {
namespace {

// Takes a text apart from the front.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  std::string_view rest() const { return rest_; }
  bool at_end() {
    skip_spaces();
    return rest_.empty();
  }
  bool take(std::string_view word) {
    skip_spaces();
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }
  std::optional<Index> take_integer() {
    skip_spaces();
    Index value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) return std::nullopt;
    rest_.remove_prefix(end - rest_.data());
    return value;
  }
  // Up to and with the first `end` that closes no bracket opened on the way.
  std::optional<std::string_view> take_until(char end) {
    int depth = 0;
    for (std::size_t i = 0; i < rest_.size(); ++i) {
      if (rest_[i] == end && depth == 0) {
        const std::string_view taken = rest_.substr(0, i);
        rest_.remove_prefix(i + 1);
        return taken;
      }
      if (end == ')') depth += int{rest_[i] == '('} - int{rest_[i] == ')'};
    }
    return std::nullopt;
  }
  // Such as the "oneflow.sbp." of "oneflow.sbp.broadcast". To skip any name would also skip a
  // placement that a stray dot follows.
  void skip_modules() {
    constexpr std::array modules = {
        "torch.", "distributed.", "tensor.",     "_tensor.",  "placement_types.",
        "dist.",  "paddle.",      "oneflow.",    "flow.",     "sbp.",
        "jax.",   "sharding.",    "reducetype.", "reduceop.", "redoptype."};
    while (std::ranges::any_of(modules, [&](const char* name) { return take(name); })) {
    }
  }
  // With its "=".
  bool take_keyword(std::string_view name) {
    Scanner ahead = *this;
    if (!ahead.take(name) || !ahead.take("=")) return false;
    *this = ahead;
    return true;
  }

 private:
  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  std::string_view rest_;
};

bool take_any(Scanner& scanner, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return scanner.take(word); });
}

bool take_split_factor(Scanner& scanner, PrintedPlacement& placement) {
  placement.split_factor = std::min(scanner.take_integer().value_or(0), Index{1} << 62);
  return placement.split_factor >= 1;
}

// What follows the dimension in a shard's brackets. Paddle's options belong to a plain Shard.
bool take_shard_options(Scanner& scanner, bool is_strided, PrintedPlacement& placement) {
  if (take_any(scanner, {",sf=", ",split_factor="}) || (is_strided && scanner.take(",")))
    return take_split_factor(scanner, placement);
  if (is_strided) return false;
  if (!scanner.take(",shard_order=")) return true;
  placement.turn = scanner.take_integer();
  return placement.turn.has_value();
}

// What follows the name of a shard: "0", "(0)", "(dim=0)" or "(dim=0,sf=2)", and perhaps "[1]".
bool take_shard(Scanner& scanner, bool is_strided, PrintedPlacement& placement) {
  placement.kind = PrintedPlacement::shard;
  const bool has_brackets = scanner.take("(");
  if (has_brackets) take_any(scanner, {"dim=", "axis="});
  const std::optional<Index> dim = scanner.take_integer();
  if (!dim || (is_strided && !has_brackets)) return false;
  placement.dim = *dim;
  if (has_brackets && !(take_shard_options(scanner, is_strided, placement) && scanner.take(")")))
    return false;
  if (placement.turn || !scanner.take("[")) return true;
  placement.turn = scanner.take_integer();
  return placement.turn && scanner.take("]");
}

// What follows the name of a partial: nothing, "()", "(avg)" or "(reduce_type=reducetype.kredsum)".
bool take_partial(Scanner& scanner, PrintedPlacement& placement) {
  placement.kind = PrintedPlacement::partial;
  if (!scanner.take("(")) return true;
  const std::optional<std::string_view> argument = scanner.take_until(')');
  Scanner reduce(argument.value_or(""));
  take_any(reduce, {"reduce_op=", "reduce_type="});
  reduce.skip_modules();
  reduce.take("kred");
  placement.reduce = reduce.rest();
  return argument.has_value();
}

// Names come before those that they start with.
bool take_placement(Scanner& scanner, PrintedPlacement& placement) {
  scanner.skip_modules();
  if (take_any(scanner, {"_stridedshard", "stridedshard", "_s"}))
    return take_shard(scanner, /*is_strided=*/true, placement);
  if (take_any(scanner, {"shard", "split", "s"}))
    return take_shard(scanner, /*is_strided=*/false, placement);
  if (take_any(scanner, {"replicate", "broadcast", "r", "b"})) {
    scanner.take("()");
    return true;
  }
  // These are plain sums, whatever else they print.
  if (take_any(scanner, {"_maskpartial", "maskpartial", "_maskp", "maskp", "partial_sum"})) {
    const bool is_read = take_partial(scanner, placement);
    placement.reduce = "sum";
    return is_read;
  }
  return take_any(scanner, {"partial", "p"}) && take_partial(scanner, placement);
}

// An axis, or None, or a tuple, list or set of axes.
std::optional<Json> take_axes(Scanner& scanner, bool may_nest) {
  if (take_any(scanner, {"None", "null"})) return Json();
  if (const std::optional<Index> number = scanner.take_integer()) return Json(*number);
  for (const std::string_view quote : {"'", "\""}) {
    if (!scanner.take(quote)) continue;
    const std::optional<std::string_view> name = scanner.take_until(quote[0]);
    return name ? std::optional(Json(*name)) : std::nullopt;
  }
  if (may_nest && take_any(scanner, {"frozenset()", "set()"}))
    return std::optional<Json>(std::in_place, Json::array());
  const bool is_frozen = scanner.take("frozenset(");
  for (const auto& [open, close] : {std::pair{"(", ")"}, {"[", "]"}, {"{", "}"}}) {
    if (!may_nest || !scanner.take(open)) continue;
    Json axes = Json::array();
    for (bool more = true; !scanner.take(close); more = scanner.take(",")) {
      const std::optional<Json> axis = more ? take_axes(scanner, false) : std::nullopt;
      if (!axis) return std::nullopt;
      axes.push_back(*axis);
    }
    if (!is_frozen || scanner.take(")")) return std::optional<Json>(std::in_place, axes);
  }
  return std::nullopt;
}

bool take_spec(Scanner& scanner, PrintedSpec& spec) {
  scanner.skip_modules();
  take_any(scanner, {"PartitionSpec", "P"});
  if (!scanner.take("(")) return false;
  for (bool more = true; !scanner.take(")"); more = scanner.take(",")) {
    Json* keyword = nullptr;
    if (scanner.take_keyword("unreduced")) {
      keyword = &spec.unreduced;
    } else if (scanner.take_keyword("reduced")) {
      keyword = &spec.reduced;
    }
    if (keyword != nullptr && !keyword->empty()) return false;  // it is given twice
    const std::optional<Json> axes = more ? take_axes(scanner, true) : std::nullopt;
    if (!axes) return false;
    if (keyword == nullptr) {
      spec.dims.push_back(*axes);
    } else {
      *keyword = *axes;
    }
  }
  return scanner.at_end();
}

}  // namespace

std::vector<PrintedPlacement> read_printed_placements(const Node& node) {
  std::string text = lower_case(node.text());
  std::erase_if(text,
                [](char c) { return std::string_view(" \t\r\n'\"").find(c) != std::string::npos; });
  if (text.find("normp") != std::string::npos) {
    fail(Code::unsupported, node.path(),
         "the parts of a norm are no partial that distop has. They combine by one of: {}.",
         join(words_of(reduce_names)));
  }
  const bool is_enclosed = (text.starts_with('(') && text.ends_with(')')) ||
                           (text.starts_with('[') && text.ends_with(']'));
  Scanner scanner(is_enclosed ? std::string_view(text).substr(1, text.size() - 2) : text);
  std::vector<PrintedPlacement> placements;
  while (!scanner.at_end()) {
    const std::string_view before = scanner.rest();
    PrintedPlacement& placement = placements.emplace_back();
    if (!take_placement(scanner, placement) || std::ssize(placements) > Dims::capacity) {
      node.refuse(
          R"x(a placement such as "S0", "Shard(0)", "_StridedShard(dim=0, sf=2)", "R" or "P")x");
    }
    placement.text = before.substr(0, before.size() - scanner.rest().size());
    scanner.take(",");
  }
  return placements;
}

PrintedSpec read_printed_spec(const Node& node) {
  PrintedSpec spec;
  Scanner scanner(node.text());
  if (take_spec(scanner, spec)) return spec;
  if (scanner.rest().find("UNCONSTRAINED") != std::string::npos) {
    fail(Code::unsupported, node.path(),
         "UNCONSTRAINED leaves the layout to JAX's compiler. Paste the spec of the array that it "
         "gave, or state no layout.");
  }
  if (node.text().find("spec=") != std::string::npos) {
    fail(
        Code::bad_value, node.path(),
        R"(this is a whole sharding. Paste only what follows its "spec=", and give its axes in "mesh".)");
  }
  for (const char* name : {"Shard(", "Replicate(", "Partial(", "S("}) {
    if (node.text().find(name) == std::string::npos) continue;
    fail(Code::bad_value, node.path(),
         R"(these are placements, one for each mesh axis. They go in "placements".)");
  }
  node.refuse(R"x(a list such as ["dp", null], or a PartitionSpec such as "P('dp', None)")x");
}

Split read_split(const Node& node) {
  const std::string text = node.json().is_string() ? node.text() : "";
  const std::size_t bracket = std::min(text.find_first_of("( "), text.size());
  const Json name = node.json().is_string() ? Json(text.substr(0, bracket)) : node.json();
  Split split{static_cast<Split::Kind>(Node(name, node.path()).choice(words_of(split_names)))};
  Scanner scanner(std::string_view(text).substr(bracket));
  if (scanner.at_end() && split.kind != Split::strided) return split;
  const bool takes_count = split.kind == Split::cyclic || split.kind == Split::strided;
  split.count = scanner.take("(") ? scanner.take_integer().value_or(0) : 0;
  if (!takes_count || split.count < 1 || !scanner.take(")") || !scanner.at_end())
    node.refuse("balanced, chunk, zigzag, cyclic, cyclic(n) or strided(n), with n at least 1");
  split.count = std::min(split.count, Index{1} << 62);
  return split;
}

}  // namespace distop
