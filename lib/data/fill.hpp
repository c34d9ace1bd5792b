#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "core/array.hpp"
#include "data/domain.hpp"

namespace distop {

enum class FillKind {
  normal,
  uniform,
  integer,
  index,
  rank,
  wide,
  offset,
  small,
  negative,
  drift,
  masked,
  number,
  file,
  values,
  // Defaults that suit an op's domain.
  probability,
  positive,
  wide_integer,
  indices,
  bits,
  // Zeros that the summands of any partial tensor give back exactly.
  exact_zeros,
};

constexpr std::array<std::string_view, 11> fill_names = {"normal",   "uniform", "integer", "index",
                                                         "rank",     "wide",    "offset",  "small",
                                                         "negative", "drift",   "masked"};

constexpr std::string_view name_of(FillKind kind) { return fill_names.at(static_cast<int>(kind)); }

// Data that shows faults which normal numbers hide.
inline constexpr std::array hard_fills = {FillKind::wide,     FillKind::offset, FillKind::small,
                                          FillKind::negative, FillKind::drift,  FillKind::masked,
                                          FillKind::integer};

struct Fill {
  FillKind kind = FillKind::normal;
  double number = 0;
  std::string file = {};
  std::shared_ptr<const Array> values = nullptr;
  Dims shape = {};  // of the tensor, which `drift` and `masked` follow
  Domain domain = {};
};

}  // namespace distop
