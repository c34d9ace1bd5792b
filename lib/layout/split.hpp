#pragma once

#include <array>
#include <string>
#include <string_view>

#include "layout/span.hpp"

namespace distop {

// How one mesh axis shares out a dimension. With 12 elements and 3 parts, a, b and c:
//
//   balanced, chunk   a a a a b b b b c c c c
//   zigzag            a a b b c c c c b b a a
//   cyclic(1)         a b c a b c a b c a b c
//   strided(2)        a a b b c c a a b b c c
struct Split {
  enum Kind { balanced, chunk, zigzag, cyclic, strided };

  Kind kind = balanced;
  Index count = 1;  // cyclic's length of a run, or strided's number of chunks

  // Whether each part is one range, whatever the length.
  bool is_plain() const { return kind == balanced || kind == chunk; }
  // How the further axes that cut the same dimension do so.
  Split next() const { return is_plain() ? *this : Split{chunk}; }
  friend bool operator==(const Split&, const Split&) = default;
};

constexpr std::array<std::string_view, 5> split_names = {"balanced", "chunk", "zigzag", "cyclic",
                                                         "strided"};

// As a scenario writes it.
std::string to_text(Split split);

// One of `parts` parts of what `whole` holds.
Span part_of(const Span& whole, Index parts, Index part, Split split);

}  // namespace distop
