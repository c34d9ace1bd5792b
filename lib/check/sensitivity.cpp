#include "check/sensitivity.hpp"

#include <numeric>

#include "core/vectorized.hpp"

namespace distop {
namespace {

// Calls `add(value, tolerance, lane)`, with zeros for an element that the dtype cannot hold.
template <typename Add>
[[gnu::always_inline]] inline void for_each_held(const reference::Estimate& want,
                                                 const Closeness& closeness, double largest,
                                                 Add add) {
  const double* values = want.value.values.data();
  const double* bounds = want.bound.empty() ? values : want.bound.data();
  in_lanes(want.value.size(), [&](Index i, Index lane) {
    const bool is_held = std::abs(values[i]) <= largest;
    add(is_held ? values[i] : 0, is_held ? closeness.tolerance(values[i], bounds[i]) : 0, lane);
  });
}

DISTOP_VECTORIZED Sensitivity sums_of_squares(const reference::Estimate& want, Closeness closeness,
                                              double largest) {
  Lanes squares{};
  Lanes tolerances{};
  Lanes beyond{};
  Lanes far_beyond{};
  for_each_held(want, closeness, largest, [&](double value, double tolerance, Index lane) {
    squares[lane] += value * value;
    tolerances[lane] += tolerance * tolerance;
    beyond[lane] += std::abs(value) > tolerance ? 1 : 0;
    far_beyond[lane] += std::abs(value) > 2 * tolerance ? 1 : 0;
  });
  const auto total = [](const Lanes& sums) {
    return std::accumulate(sums.begin(), sums.end(), 0.0);
  };
  return {.squares = total(squares),
          .tolerances = total(tolerances),
          .rejects_zeros = total(beyond) > 0,
          .rejects_half = total(far_beyond) > 0};
}

long double per_element(long double sum, const Check& check) {
  return sum / static_cast<long double>(std::max<Index>(check.elements, 1));
}

// Whether the right result is zero, and is held to that. Where terms cancel exactly the reference
// leaves its own rounding, which lies far below `usual`, the mean square of the case's largest
// result.
bool is_zero(const Check& check, long double usual) {
  constexpr long double lost_digits = 0x1p-36;
  const Sensitivity& seen = check.sensitivity;
  return seen.tolerances >= 16 * seen.squares && per_element(seen.tolerances, check) < usual &&
         per_element(seen.squares, check) < usual * lost_digits * lost_digits;
}

std::string why_inconclusive(const Check& check, bool is_zero) {
  const Sensitivity& seen = check.sensitivity;
  if (seen.finite == 0) return "nothing finite was compared";
  if (!seen.rejects_zeros && !is_zero)
    return "zeros would have passed too, since the tolerance is as large as the values";
  if (!std::isfinite(seen.tolerances))
    return "some elements may be anything, since rounding or a NaN leaves none of their digits";
  if (seen.excused > 0)
    return "some elements are not finite, which an overflow on the way may explain";
  // That is what a mean in place of a sum gives on two ranks.
  if (check.must_reject_half && !seen.rejects_half && !is_zero)
    return "half of the right result would have passed too";
  return "";
}

}  // namespace

Sensitivity sensitivity_of(const reference::Estimate& want, const Closeness& closeness,
                           double largest) {
  // What must be exact adds no tolerance. To leave its squares out only understates what is seen.
  if (want.bound.empty() && !closeness.is_stated()) {
    const auto is_not_zero = [](double value) { return value != 0; };
    const bool has_values = std::ranges::any_of(want.value.values, is_not_zero);
    return {.rejects_zeros = has_values, .rejects_half = has_values};
  }
  Sensitivity found = sums_of_squares(want, closeness, largest);
  const auto is_in_range = [](long double sum) { return sum > 1e-280 && sum < 1e300; };
  if (is_in_range(found.squares) && is_in_range(found.tolerances)) return found;
  found.squares = 0;
  found.tolerances = 0;
  for_each_held(want, closeness, largest, [&](long double value, long double tolerance, Index) {
    found.squares += value * value;
    found.tolerances += tolerance * tolerance;
  });
  return found;
}

void assess(std::vector<Check>& checks) {
  long double usual = 1;
  for (const Check& check : checks)
    usual = std::max(usual, per_element(check.sensitivity.squares, check));
  for (Check& check : checks) {
    if (check.kind != Check::Kind::allclose) continue;
    const Sensitivity& seen = check.sensitivity;
    const bool zero = is_zero(check, usual);
    check.resolution = zero ? 0 : static_cast<double>(std::sqrt(seen.tolerances / seen.squares));
    // One rounding more lets it hold against a right result as it is stored, such as a dump's.
    if (check.resolution > 0) check.resolution += format_of(check.dtype).unit;
    const bool is_blind = seen.finite == 0 && (check.elements > 0 || !check.passed);
    if (is_blind || seen.excused > 0 || std::isnan(check.resolution)) check.resolution = HUGE_VAL;
    if (check.passed && check.aspect.empty() && check.elements > 0)
      check.inconclusive = why_inconclusive(check, zero);
  }
}

}  // namespace distop
