#include "core/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

#include "core/box.hpp"

namespace distop {
namespace {

// Two neighbours in the wrong order count as one slip.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> above = row;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    const std::vector<std::size_t> two_above = std::exchange(above, row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      row[j] = std::min({replaced, above[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
  }
  return row.back();
}

// A slip in one letter of three, or a name that was cut short or drawn out.
bool is_near(std::string_view a, std::string_view b) {
  const std::size_t dashes = std::min(a.find_first_not_of('-'), b.find_first_not_of('-'));
  if (dashes == std::string_view::npos) return false;
  a.remove_prefix(std::min(dashes, a.size()));
  b.remove_prefix(std::min(dashes, b.size()));
  if (a.size() > b.size()) std::swap(a, b);
  return edit_distance(a, b) <= b.size() / 3 || (a.size() >= 3 && b.starts_with(a));
}

// The length of the UTF-8 character that starts `text`, or 0 if it is malformed.
std::size_t character_length(std::string_view text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  if (byte(0) < 0x80) return 1;
  if (byte(0) < 0xc2 || byte(0) > 0xf4) return 0;
  const std::size_t length = 2 + (byte(0) >= 0xe0 ? 1 : 0) + (byte(0) >= 0xf0 ? 1 : 0);
  if (text.size() < length) return 0;
  std::uint32_t point = byte(0) & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
    point = point << 6 | (byte(i) & 0x3fU);
  }
  const bool overlong = (length == 3 && point < 0x800) || (length == 4 && point < 0x10000);
  const bool no_character = (point >= 0xd800 && point < 0xe000) || point > 0x10ffff ||
                            point == 0xfffe || point == 0xffff || point < 0xa0;
  return overlong || no_character ? 0 : length;
}

}  // namespace

std::string to_text(const Dims& dims) {
  Words words;
  for (const Index value : dims) words.push_back(std::to_string(value));
  return "[" + join(words) + "]";
}

std::string to_text(const Box& box) {
  Words ranges;
  for (int d = 0; d < box.shape.size(); ++d) {
    ranges.push_back(fmt::format("{}:{}", box.start[d], box.range(d).stop));
  }
  return "[" + join(ranges) + "]";
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

Words split(std::string_view text, char separator) {
  Words words(1);
  for (const char c : text) {
    if (c == separator) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  return words;
}

std::string join(const Words& words, std::string_view separator) {
  std::string text;
  for (const std::string& word : words) {
    if (&word != words.data()) text += separator;
    text += word;
  }
  return text;
}

std::string suggestion(std::string_view word, const Words& valid) {
  if (valid.empty()) return "None is valid here.";
  const std::string plain = lower_case(word.substr(0, 64));
  Words near;
  std::ranges::copy_if(valid, std::back_inserter(near),
                       [&](const std::string& other) { return is_near(plain, lower_case(other)); });
  const auto nearest = std::ranges::min_element(
      near, {}, [&](const std::string& other) { return edit_distance(plain, lower_case(other)); });
  Words sentences;
  if (!near.empty()) sentences.push_back(fmt::format("Did you mean \"{}\"?", *nearest));
  constexpr std::size_t most_listed = 30;
  if (valid.size() <= most_listed) sentences.push_back("Valid: " + join(valid) + ".");
  return sentences.empty() ? "No valid name is like it." : join(sentences, " ");
}

bool is_identifier(std::string_view text) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
  };
  return !text.empty() && text.size() <= 128 && std::ranges::all_of(text, is_plain);
}

std::string with_underscores(std::string text) {
  for (char& c : text) c = std::isalnum(static_cast<unsigned char>(c)) != 0 ? c : '_';
  return text;
}

bool glob_matches(std::string_view pattern, std::string_view text) {
  std::size_t p = 0;
  std::size_t t = 0;
  std::size_t after_star = std::string_view::npos;
  std::size_t retry = 0;
  const auto next = [&](std::size_t at) {
    return at + std::max<std::size_t>(1, character_length(text.substr(at)));
  };
  while (t < text.size()) {
    if (p < pattern.size() && pattern[p] == '*') {
      after_star = ++p;
      retry = t;
    } else if (p < pattern.size() && (pattern[p] == '?' || pattern[p] == text[t])) {
      t = pattern[p] == '?' ? next(t) : t + 1;
      ++p;
    } else if (after_star != std::string_view::npos) {
      p = after_star;
      retry = next(retry);
      t = retry;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

std::uint64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  // FNV's low bits follow the text's low bits, which would make shards of a sweep uneven.
  hash = (hash ^ (hash >> 32)) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

std::string shell_quoted(std::string_view word) {
  const auto harmless = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("_-+./=,:@").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, harmless)) return std::string(word);
  return "'" + join(split(word, '\''), "'\\''") + "'";
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto first = static_cast<unsigned char>(text[0]);
    const std::size_t length = first < 0x20 || first == 0x7f ? 0 : character_length(text);
    result += length == 0 ? fmt::format("\\x{:02x}", first) : std::string(text.substr(0, length));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string markup_escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    if (std::string_view("<>&\"'").find(c) == std::string_view::npos) {
      result += c;
    } else {
      result += fmt::format("&#{};", static_cast<int>(c));
    }
  }
  return result;
}

std::string counted(Index count, std::string_view noun) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

std::string bytes_text(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  for (const char* unit : {"KiB", "MiB", "GiB", "TiB", "PiB"}) {
    bytes /= 1024;
    if (bytes < 1024) return fmt::format("{:.1f} {}", bytes, unit);
  }
  return fmt::format("{:.1f} EiB", bytes / 1024);
}

}  // namespace distop
