#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/dims.hpp"

namespace distop {

using Words = std::vector<std::string>;

template <typename Names>
Words words_of(const Names& names) {
  return Words(names.begin(), names.end());
}

std::string lower_case(std::string_view text);
Words split(std::string_view text, char separator);
std::string join(const Words& words, std::string_view separator = ", ");

// `Did you mean "x"? Valid: a, b, x.`, for a word that is not among `valid`. It suggests only a
// name that is near, and lists only a few.
std::string suggestion(std::string_view word, const Words& valid);

// Letters, digits and _, and short enough for a file name.
bool is_identifier(std::string_view text);
// With _ for each byte that is no letter or digit.
std::string with_underscores(std::string text);

// Only `*` and `?` are special.
bool glob_matches(std::string_view pattern, std::string_view text);

// The same on every machine and in every release: shards and random data depend on it.
std::uint64_t stable_hash(std::string_view text);

std::string shell_quoted(std::string_view word);

// With control characters and broken UTF-8 spelled out, so that it cannot steer a terminal.
std::string printable(std::string_view text);
// Printable, and safe in XML and HTML text and attributes.
std::string markup_escaped(std::string_view text);

// "1 rank", "2 ranks".
std::string counted(Index count, std::string_view noun);
std::string bytes_text(double bytes);

}  // namespace distop
