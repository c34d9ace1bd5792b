#include <set>

#include "scenario/json.hpp"

namespace distop {
namespace {

constexpr std::size_t deepest = 64;
constexpr std::size_t most_keys = 10000;

void append_utf8(std::string& text, std::uint32_t point) {
  const int extra = (point >= 0x80 ? 1 : 0) + (point >= 0x800 ? 1 : 0) + (point >= 0x10000 ? 1 : 0);
  const std::uint32_t lead = extra == 0 ? 0 : 0xff80U >> extra;
  text += static_cast<char>(lead | point >> (6 * extra));
  for (int i = extra - 1; i >= 0; --i) text += static_cast<char>(0x80 | (point >> (6 * i) & 0x3f));
}

// Without a mark, UTF-16 shows in the zero byte of the first character, which is ASCII in JSON.
std::string to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) return std::string(bytes.substr(3));
  const bool marked = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  if (!marked && (bytes.size() < 2 || (bytes[0] != 0 && bytes[1] != 0))) return std::string(bytes);
  const std::size_t high = bytes[0] == '\xfe' || bytes[0] == 0 ? 0 : 1;
  const auto unit = [&](std::size_t at) {
    return std::uint32_t{static_cast<unsigned char>(bytes[at + high])} << 8 |
           static_cast<unsigned char>(bytes[at + 1 - high]);
  };
  std::string text;
  for (std::size_t at = marked ? 2 : 0; at + 1 < bytes.size(); at += 2) {
    std::uint32_t point = unit(at);
    if (point >> 10 == 0x36 && at + 3 < bytes.size()) {
      at += 2;
      point = 0x10000 + ((point & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    append_utf8(text, point);
  }
  return text;
}

std::string cause_of(std::string_view text, std::size_t at, const std::string& message) {
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) return "the file is empty.";
  const std::string_view rest = text.substr(at);
  for (const auto& [word, advice] : {std::pair{"True", "true"},
                                     {"False", "false"},
                                     {"None", "null"},
                                     {"NaN", "\"nan\""},
                                     {"Infinity", "\"inf\" or \"-inf\""}}) {
    if (rest.starts_with(word))
      return fmt::format("{} is Python's spelling. In JSON, write {}.", word, advice);
  }
  if (rest.starts_with('\'')) return "JSON strings take double quotes, not single ones.";
  if (rest.starts_with('#')) return "a comment starts with // or /*, not with #.";
  if (rest.starts_with('(')) return "JSON lists take square brackets, not parentheses.";
  const bool closes = rest.starts_with(']') || rest.starts_with('}');
  const std::size_t before =
      at == 0 ? std::string_view::npos : text.find_last_not_of(" \t\r\n", at - 1);
  const bool after_colon = before != std::string_view::npos && text[before] == ':';
  const bool wants_more = message.find("expected string literal") != std::string::npos ||
                          message.find("or a literal") != std::string::npos;
  if (closes && wants_more && before != std::string_view::npos && !after_colon) {
    return fmt::format("a trailing comma stands before '{}'. Remove it.", rest[0]);
  }
  const std::size_t dash = message.find(" - ");
  return "not valid JSON: " +
         message.substr(dash == std::string::npos ? message.find("] ") + 2 : dash + 3, 200) + ".";
}

class TreeBuilder final : public nlohmann::json_sax<Json> {
 public:
  TreeBuilder(std::string_view text, const Words& unread, Json& root)
      : text_(text), unread_(unread), root_(root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    Level& level = levels_.back();
    level.key = name;
    if (is_within_unread()) return true;
    level.skips_member = std::ranges::count(unread_, name) > 0;
    if (!level.keys.insert(name).second)
      fail(Code::syntax, path(), "the key \"{}\" is repeated. Remove one.", name);
    if (level.json.size() == most_keys)
      fail(Code::too_large, path(), "an object has more than {} keys.", most_keys);
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::detail::exception& error) override {
    const std::size_t at = std::min(position == 0 ? 0 : position - 1, text_.size());
    const std::string_view read = text_.substr(0, at);
    fail(Code::syntax, "", "line {}, column {}: {}", std::ranges::count(read, '\n') + 1,
         at - read.rfind('\n'), cause_of(text_, at, error.what()));
  }

 private:
  struct Level {
    Json json;
    std::string key;
    bool is_unread = false;
    bool skips_member = false;
    std::set<std::string> keys = {};
  };

  bool is_within_unread() const { return !levels_.empty() && levels_.back().is_unread; }
  bool skips_value() const {
    return is_within_unread() || (!levels_.empty() && levels_.back().skips_member);
  }

  std::string path() const {
    std::string path;
    for (const Level& level : levels_) {
      path += level.json.is_array() ? fmt::format("[{}]", level.json.size())
                                    : (path.empty() ? "" : ".") + level.key;
    }
    return path;
  }
  bool add(Json value) {
    if (skips_value()) return true;
    if (levels_.empty()) {
      root_ = std::move(value);
    } else if (Level& level = levels_.back(); level.json.is_array()) {
      level.json.push_back(std::move(value));
    } else {
      add_new_member(level.json, level.key, std::move(value));
    }
    return true;
  }
  bool open(Json container) {
    if (levels_.size() == deepest)
      fail(Code::too_large, "", "the nesting is deeper than the limit of {}.", deepest);
    levels_.push_back({.json = std::move(container), .key = "", .is_unread = skips_value()});
    return true;
  }
  bool close() {
    Json finished = std::move(levels_.back().json);
    levels_.pop_back();
    return add(std::move(finished));
  }

  std::string_view text_;
  const Words& unread_;
  Json& root_;
  std::vector<Level> levels_;
};

}  // namespace

Json parse_json(std::string_view bytes, const Words& unread) {
  const std::string text = to_utf8(bytes);
  Json root;
  TreeBuilder builder(text, unread, root);
  Json::sax_parse(text, &builder, nlohmann::json::input_format_t::json, true, true);
  return root;
}

Json object_with_room(std::size_t members) {
  Json json = Json::object();
  json.get_ref<Json::object_t&>().reserve(members);
  return json;
}

void add_new_member(Json& object, const std::string& key, Json value) {
  object.get_ref<Json::object_t&>().emplace_back(key, std::move(value));
}

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace distop
