#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "core/text.hpp"

namespace distop {

using Json = nlohmann::ordered_json;

constexpr Index largest_file = 64 << 20;

// JSON as people save it: with a byte-order mark, in UTF-16, with comments. Repeated keys and
// nesting beyond 64 levels are refused. Members with one of the `unread` keys are left out.
Json parse_json(std::string_view bytes, const Words& unread = {});

// Broken UTF-8 is replaced, not refused.
std::string to_text(const Json& json, int indent = -1);

// An object copies all its members when it grows, and operator[] searches them.
Json object_with_room(std::size_t members);
void add_new_member(Json& object, const std::string& key, Json value);

// A place in a document. Every accessor refuses a wrong type or range, and names the place.
class Node {
 public:
  Node(const Json& json, std::string path) : json_(&json), path_(std::move(path)) {}

  const Json& json() const { return *json_; }
  const std::string& path() const { return path_; }
  std::string path_of(std::string_view key) const;

  // A null member counts as absent.
  std::optional<Node> find(std::string_view key) const;
  Node at(std::string_view key) const;
  void allow_keys(const Words& valid) const;
  std::vector<std::pair<std::string, Node>> members() const;
  std::vector<Node> elements() const;
  // The elements of a list, or else this node alone.
  std::vector<Node> one_or_many() const;

  bool flag() const;
  // "inf", "-inf" and "nan" are read as numbers, since JSON has no other way to write them.
  double real() const;
  double non_negative() const;
  Index integer(Index least, Index most = Index{1} << 62) const;
  Dims dims(Index least, int most_entries = max_tensor_dims) const;
  const std::string& text() const;
  // Which of `choices` it is, in any letter case or common spelling.
  int choice(const Words& choices) const;

  [[noreturn]] void refuse(std::string_view wanted) const;

 private:
  const Json* json_;
  std::string path_;
};

// Sets, or with null removes, a dotted path such as "steps.0.op". A step's name serves as its
// index.
void set_path(Json& json, const std::string& path, const Json& value);

}  // namespace distop
