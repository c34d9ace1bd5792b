#include "check/sensitivity.hpp"

#include <numeric>

#include "core/vectorized.hpp"

namespace distop {
namespace {

// Calls `add(value, tolerance, lane)`, with zeros for an element that the dtype cannot hold.
template <typename Add>
[[gnu::always_inline]] inline void for_each_held(const reference::Estimate& want,
                                                 const Closeness& closeness, Add add) {
  const double largest = format_of(closeness.dtype()).largest;
  const double* values = want.value.values.data();
  const double* bounds = want.bound.empty() ? values : want.bound.data();
  in_lanes(want.value.size(), [&](Index i, Index lane) {
    const bool is_held = std::abs(values[i]) <= largest;
    add(is_held ? values[i] : 0, is_held ? closeness.tolerance(values[i], bounds[i]) : 0, lane);
  });
}

DISTOP_VECTORIZED Sensitivity sums_of_squares(const reference::Estimate& want,
                                              Closeness closeness) {
  Lanes squares{};
  Lanes tolerances{};
  Lanes beyond{};
  for_each_held(want, closeness, [&](double value, double tolerance, Index lane) {
    squares[lane] += value * value;
    tolerances[lane] += tolerance * tolerance;
    beyond[lane] += std::abs(value) > tolerance ? 1 : 0;
  });
  const auto total = [](const Lanes& sums) {
    return std::accumulate(sums.begin(), sums.end(), 0.0);
  };
  return {.squares = total(squares),
          .tolerances = total(tolerances),
          .rejects_zeros = total(beyond) > 0};
}

long double mean_square(const Check& check) {
  return check.sensitivity.squares / static_cast<long double>(std::max<Index>(check.elements, 1));
}

}  // namespace

Sensitivity sensitivity_of(const reference::Estimate& want, const Closeness& closeness) {
  // What must be exact adds no tolerance. To leave its squares out only understates what is seen.
  if (want.bound.empty() && !closeness.is_stated()) {
    const auto is_not_zero = [](double value) { return value != 0; };
    return {.rejects_zeros = std::ranges::any_of(want.value.values, is_not_zero)};
  }
  Sensitivity found = sums_of_squares(want, closeness);
  const auto is_in_range = [](long double sum) { return sum > 1e-280 && sum < 1e300; };
  if (is_in_range(found.squares) && is_in_range(found.tolerances)) return found;
  found.squares = 0;
  found.tolerances = 0;
  for_each_held(want, closeness, [&](long double value, long double tolerance, Index) {
    found.squares += value * value;
    found.tolerances += tolerance * tolerance;
  });
  return found;
}

void assess(std::vector<Check>& checks) {
  // Where terms cancel exactly, the reference leaves its own rounding. That lies far below the
  // case's other results.
  long double largest = 1;
  for (const Check& check : checks) largest = std::max(largest, mean_square(check));
  constexpr long double lost_digits = 0x1p-36;

  for (Check& check : checks) {
    if (check.kind != Check::Kind::allclose) continue;
    const Sensitivity& seen = check.sensitivity;
    const bool is_within_rounding =
        std::isfinite(seen.tolerances) && seen.tolerances > 16 * seen.squares;
    const bool is_zero =
        seen.squares == 0 ||
        (is_within_rounding && mean_square(check) < largest * lost_digits * lost_digits);
    const auto resolution = static_cast<double>(std::sqrt(seen.tolerances / seen.squares));
    check.resolution = is_zero ? 0 : resolution;
    if (std::isnan(check.resolution) || (seen.finite == 0 && (check.elements > 0 || !check.passed)))
      check.resolution = HUGE_VAL;
    if (!check.passed || !check.aspect.empty() || check.elements == 0) continue;
    if (seen.finite == 0) {
      check.inconclusive = "nothing finite was compared";
    } else if (!seen.rejects_zeros && !is_zero) {
      check.inconclusive =
          "zeros would have passed too, since the tolerance is as large as the values";
    }
  }
}

}  // namespace distop
