#include "scenario/json.hpp"

#include <charconv>
#include <cmath>
#include <map>

namespace distop {
namespace {

// Other spellings of enumerated values.
const std::map<std::string, std::string>& spellings() {
  static const std::map<std::string, std::string> table = {
      {"fp32", "float32"}, {"f32", "float32"},       {"float", "float32"},    {"fp64", "float64"},
      {"f64", "float64"},  {"double", "float64"},    {"fp16", "float16"},     {"f16", "float16"},
      {"half", "float16"}, {"bf16", "bfloat16"},     {"int", "int32"},        {"long", "int64"},
      {"boolean", "bool"}, {"bilinear", "linear"},   {"trilinear", "linear"}, {"constant", "zeros"},
      {"zero", "zeros"},   {"periodic", "circular"}, {"mean", "avg"},         {"amax", "max"},
      {"amin", "min"},     {"wrap", "circular"},     {"edge", "replicate"}};
  return table;
}

// By its name, its result, or its op and number.
std::size_t index_of_step(const Json& steps, const std::string& name) {
  for (std::size_t s = 0; s < steps.size(); ++s) {
    if (!steps[s].is_object()) continue;
    const Json out = steps[s].value("out", Json());
    const Json op = steps[s].value("op", Json());
    if (steps[s].value("name", Json()) == name ||
        std::find(out.begin(), out.end(), name) != out.end() ||
        (op.is_string() && name == fmt::format("{}_{}", op.get<std::string>(), s)))
      return s;
  }
  return steps.size();
}

}  // namespace

std::string Node::path_of(std::string_view key) const {
  return path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
}

void Node::refuse(std::string_view wanted) const {
  constexpr std::size_t longest = 60;
  const std::string text = to_text(*json_);
  fail(Code::bad_value, path_, "must be {}, not {}{}.", wanted, text.substr(0, longest),
       text.size() > longest ? "..." : "");
}

std::optional<Node> Node::find(std::string_view key) const {
  if (!json_->is_object()) refuse("an object");
  const auto found = json_->find(std::string(key));
  if (found == json_->end() || found->is_null()) return std::nullopt;
  return Node(*found, path_of(key));
}

Node Node::at(std::string_view key) const {
  std::optional<Node> found = find(key);
  if (!found) fail(Code::missing_key, path_of(key), "\"{}\" is missing.", key);
  return std::move(*found);
}

void Node::allow_keys(const Words& valid) const {
  if (!json_->is_object()) refuse("an object");
  for (const auto& member : json_->items()) {
    if (!member.value().is_null() && std::ranges::find(valid, member.key()) == valid.end()) {
      fail(Code::unknown_key, path_of(member.key()), "unknown key \"{}\". {}", member.key(),
           suggestion(member.key(), valid));
    }
  }
}

std::vector<std::pair<std::string, Node>> Node::members() const {
  if (!json_->is_object()) refuse("an object");
  std::vector<std::pair<std::string, Node>> all;
  for (const auto& member : json_->items()) {
    if (!member.value().is_null())
      all.emplace_back(member.key(), Node(member.value(), path_of(member.key())));
  }
  return all;
}

std::vector<Node> Node::elements() const {
  if (!json_->is_array()) refuse("a list");
  std::vector<Node> all;
  all.reserve(json_->size());
  for (const Json& element : *json_)
    all.emplace_back(element, fmt::format("{}[{}]", path_, all.size()));
  return all;
}

std::vector<Node> Node::one_or_many() const {
  return json_->is_array() ? elements() : std::vector{*this};
}

bool Node::flag() const {
  if (!json_->is_boolean()) refuse("true or false");
  return json_->get<bool>();
}

double Node::real() const {
  if (json_->is_number()) return json_->get<double>();
  const std::string word = json_->is_string() ? lower_case(text()) : "";
  if (word == "inf" || word == "-inf") return word == "inf" ? HUGE_VAL : -HUGE_VAL;
  if (word != "nan") refuse("a number");
  return NAN;
}

double Node::non_negative() const {
  if (!json_->is_number() || real() < 0) refuse("a number, 0 or more");
  return real();
}

Index Node::integer(Index least, Index most) const {
  if (!json_->is_number() || real() != std::floor(real())) refuse("a whole number");
  const bool fits = std::abs(real()) < 9e18;
  const Index value = fits ? json_->get<Index>() : 0;
  if (fits ? value < least : real() < 0) refuse(fmt::format("at least {}", least));
  if (!fits || value > most)
    fail(Code::too_large, path_, "{} is beyond the limit of {}.", to_text(*json_), most);
  return value;
}

Dims Node::dims(Index least, int most_entries) const {
  if (json_->is_array() && std::ssize(*json_) > most_entries) {
    fail(Code::too_large, path_, "has {} entries, and the limit is {} dimensions.", json_->size(),
         max_tensor_dims);
  }
  Dims values;
  for (const Node& element : elements()) values.push_back(element.integer(least));
  return values;
}

const std::string& Node::text() const {
  if (!json_->is_string()) refuse("a string");
  return json_->get_ref<const std::string&>();
}

int Node::choice(const Words& choices) const {
  if (!json_->is_string()) refuse("one of " + join(choices));
  std::string word = lower_case(text());
  if (word.starts_with("torch.")) word.erase(0, 6);
  auto found = std::ranges::find(choices, word);
  if (found == choices.end() && spellings().contains(word))
    found = std::ranges::find(choices, spellings().at(word));
  if (found == choices.end())
    fail(Code::bad_value, path_, "unknown value \"{}\". {}", text(), suggestion(word, choices));
  return static_cast<int>(found - choices.begin());
}

void set_path(Json& json, const std::string& path, const Json& value) {
  std::string dotted = path;
  std::ranges::replace(dotted, '[', '.');
  std::erase(dotted, ']');
  const Words keys = split(dotted, '.');
  if (keys.size() > 16) fail(Code::too_large, path, "the path is too deep.");
  Json* at = &json;
  for (const std::string& key : keys) {
    if (key.empty()) fail(Code::bad_value, path, "the path has an empty part.");
    if (at->is_array()) {
      std::size_t index = at->size();
      const auto parsed = std::from_chars(key.data(), key.data() + key.size(), index);
      if (parsed.ptr != key.data() + key.size()) index = index_of_step(*at, key);
      if (index >= at->size()) {
        fail(Code::bad_value, path, "\"{}\" is no index into a list of {}, and no step's name.",
             key, at->size());
      }
      at = &(*at)[index];
    } else if (!at->is_object() && !at->is_null()) {
      fail(Code::bad_value, path, "\"{}\" cannot be set within the value {}.", key, to_text(*at));
    } else if (value.is_null() && (&key == &keys.back() || !at->contains(key))) {
      if (at->is_object()) at->erase(key);
      return;
    } else {
      at = &(*at)[key];
    }
  }
  *at = value;
}

}  // namespace distop
