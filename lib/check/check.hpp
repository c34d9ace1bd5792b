#pragma once

#include <cmath>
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

// What a comparison could have seen, summed over the elements whose right value the dtype holds. It
// is plain data, with the range for the squares of any float64.
struct Sensitivity {
  long double squares = 0;     // of the right values
  long double tolerances = 0;  // the squares of theirs
  Index finite = 0;            // how many finite elements were compared
  Index excused = 0;           // how many were let off, where the right value is finite
  bool rejects_zeros = false;
  bool rejects_half = false;  // of the right result

  void merge(const Sensitivity& other);
};

// A measure of a whole tensor's error, relative to the right result's norm.
struct Measure {
  double value = 0;
  double tolerance = 0;

  double share() const { return value == 0 ? 0 : std::abs(value) / tolerance; }
};

struct WholeError {
  Measure size;  // its norm
  Measure bias;  // its component along the right result
};

struct Check {
  // In the order of their names. The last three are for a user's running function.
  enum class Kind { adjoint, allclose, hang, raised, shape };

  Kind kind = Kind::allclose;
  std::string tensor;
  std::string aspect;            // what of the tensor, where it is not simply its values
  DType dtype = DType::float64;  // in which the tensor is held
  int step = 0;
  bool is_step_known = true;  // false where the fault may lie in a step whose values are hidden
  bool passed = true;
  bool is_missing = false;   // the subject left no result to compare
  Index elements = 0;        // how many were compared
  std::string note;          // why it could not be made; it may have several lines
  std::vector<Index> ranks;  // that hang or have raised
  std::string diagnosis;     // the likely cause of its failure, where one has been shown to fit
  std::string inconclusive;  // why its pass means nothing

  double max_abs_error = 0;
  double share = 0;       // the largest of any error in its tolerance
  double resolution = 0;  // any error that is larger, relative to the tensor's norm, fails
  Sensitivity sensitivity;
  bool must_reject_half = false;  // of the right result, or else its pass is inconclusive
  std::optional<WholeError> whole;
  Index mismatches = 0;
  Box region;
  std::optional<Mismatch> worst;
  std::vector<Dims> samples;  // of the mismatches, spread evenly

  double residual = 0;
  double tolerance = 0;
};

// What is to be said of a tensor, such as why its pass is inconclusive.
struct Remark {
  std::string tensor;
  std::string why;
};

// A line for each reason, such as "dw, db: ...".
Words by_reason(const std::vector<Remark>& remarks);

// The same for the likely causes of failures.
Words diagnosis_of(const std::vector<Check>& checks);

constexpr std::array<std::string_view, 5> check_names = {"adjoint", "allclose", "hang", "raised",
                                                         "shape"};

constexpr std::string_view name_of(Check::Kind kind) { return check_names[static_cast<int>(kind)]; }

// From the difference of the identity's two sides, the larger product of norms, and how much of a
// difference rounding can explain.
Check adjoint_check(std::string tensor, long double difference, long double scale,
                    long double allowance, const Tolerance& stated);
Check undefined_adjoint(std::string tensor);

}  // namespace distop
