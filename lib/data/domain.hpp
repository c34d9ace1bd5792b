#pragma once

#include <optional>

#include "core/dims.hpp"

namespace distop {

// The values that an operand may have. Its default fill follows from that, and for an index or a
// mask its dtype too.
struct Domain {
  enum Kind { real, positive, probability, index, mask };

  Kind kind = real;
  Index limit = 0;                    // an index lies below it
  std::optional<Index> ignored = {};  // an index that stands for none, and may lie anywhere
  bool is_open = false;               // any index is valid, and only drawn ones keep to the limit

  static Domain indices_below(Index limit, std::optional<Index> ignored = {}) {
    return {index, limit, ignored};
  }
  bool operator==(const Domain&) const = default;
  // Whether it has the dtype in which its op computes.
  bool is_numeric() const { return kind != index && kind != mask; }
  bool has_index(double value) const {
    return is_open || (value >= 0 && value < static_cast<double>(limit)) ||
           (ignored && value == static_cast<double>(*ignored));
  }
};

}  // namespace distop
