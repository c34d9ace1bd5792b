#pragma once

#include <cstdint>
#include <string>

#include "core/dtype.hpp"
#include "data/fill.hpp"
#include "layout/layout.hpp"

namespace distop {

// The values of a tensor as a function of the seed, its name and the row-major index alone, so that
// any rank can make any part of it.
class FillGenerator {
 public:
  FillGenerator(const Fill& fill, DType dtype, std::uint64_t seed, const std::string& name);

  // These depend on more than the index. They go through the root.
  static bool can_make(const Fill& fill) {
    return fill.kind != FillKind::rank && fill.kind != FillKind::file &&
           fill.kind != FillKind::values;
  }

  void make(Index first, Index count, double* values) const;

  // Whether the first `count` elements are.
  bool is_finite(Index count) const;

  // Turns totals into one of the summands that `layout` has. They are unequal and of mixed sign,
  // and those of a sum add up exactly, in any order and in the dtype.
  void split(const Layout& layout, Index summand, Index first, Index count, double* values) const;

 private:
  double index_at(Index offset) const;
  double summand_of(double total, Index summands, Index summand, Index index) const;

  FillKind kind_;
  double number_;
  Dims shape_;
  Domain domain_;
  DType dtype_;
  std::uint64_t key_;
};

}  // namespace distop
