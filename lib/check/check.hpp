#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/box.hpp"
#include "plan/case.hpp"

namespace distop {

struct Mismatch {
  Index rank = 0;
  Dims index;  // global, or local for a rank-wise tensor
  double got = 0;
  double want = 0;
  double tolerance = 0;
};

struct Check {
  enum class Kind { allclose, adjoint };

  Kind kind = Kind::allclose;
  std::string tensor;
  std::string aspect;  // what of the tensor, where it is not simply its values
  int step = 0;
  bool passed = true;
  Index elements = 0;  // how many were compared
  std::string note;    // why the check could not be made, or what its failure looks like

  double max_abs_error = 0;
  Index mismatches = 0;
  Box region;
  std::optional<Mismatch> worst;
  std::vector<Dims> samples;  // of the mismatches, spread evenly

  double residual = 0;
  double tolerance = 0;
};

constexpr std::string_view name_of(Check::Kind kind) {
  return kind == Check::Kind::allclose ? "allclose" : "adjoint";
}

// From the difference of the identity's two sides, the larger product of norms, and how much of a
// difference rounding can explain.
Check adjoint_check(std::string tensor, long double difference, long double scale,
                    long double allowance, const Tolerance& stated);
Check undefined_adjoint(std::string tensor);

}  // namespace distop
