#pragma once

#include "scenario/json.hpp"

namespace distop {

// What a case says of how it is to be run and counted. The two reasons are empty if it has none.
struct Marks {
  std::string skip;
  std::string xfail;
  std::optional<double> timeout;  // in seconds
};

Marks read_marks(const Json& json);

// Whether a refusal is of this combination of values, and not of how the case is written.
constexpr bool is_invalid_combination(Code code) {
  return code == Code::shape_mismatch || code == Code::empty_block || code == Code::bad_layout ||
         code == Code::unsupported;
}

}  // namespace distop
