#pragma once

#include <array>
#include <string>
#include <string_view>

namespace distop {

enum class FillKind {
  normal,
  uniform,
  integer,
  index,
  rank,
  number,
  file,
  // Defaults that suit an op's domain.
  probability,
  positive,
  wide_integer,
};

constexpr std::array<std::string_view, 5> fill_names = {"normal", "uniform", "integer", "index",
                                                        "rank"};

struct Fill {
  FillKind kind = FillKind::normal;
  double number = 0;
  std::string file;
};

}  // namespace distop
