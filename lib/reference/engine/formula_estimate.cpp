#include "reference/engine/formula_estimate.hpp"

namespace distop::reference {

Precision precision_of_formulas(const Query& query) {
  if (query.kind == Query::Kind::derivative) return Precision::of(DType::float64);
  // A kernel may arrange the formula otherwise, and another program's more so.
  Precision precision = query.precision;
  precision.arithmetic *= precision.foreign ? 4 : 2;
  return precision;
}

Estimate estimate_of(const Query& query, const Dims& shape, const Numbers& numbers) {
  const Precision& precision = Computing::precision();
  const double unit = format_of(DType::float64).unit;
  Estimate estimate{Array::zeros(shape), std::vector<double>(numbers.size())};
  for (Index i = 0; i < std::ssize(numbers); ++i) {
    const Number& number = numbers[i];
    if (query.kind == Query::Kind::derivative) {
      estimate.value.values[i] = std::isnan(number.value) ? NAN : number.slope;
      estimate.bound[i] = number.slope_error * unit;
      continue;
    }
    estimate.value.values[i] = number.value;
    estimate.bound[i] = precision.bound(number.value, number.rounding);
    if (number.may_overflow ||
        (std::isfinite(number.value) && precision.part_may_overflow(number.rounding)))
      estimate.excuse(i);
    if (precision.stores_intermediates()) {
      const double other =
          estimate.bound[i] == 0 ? 0 : precision.before_last_store(number.rounding);
      estimate.noise.push_back(noise_of(number.value, number.stored, precision.storage, other));
      estimate.bound[i] += precision.store_of(number.stored.limit());
    }
    // An unbounded error has met a zero.
    if (std::isnan(estimate.bound[i])) estimate.bound[i] = HUGE_VAL;
  }
  return estimate;
}

Estimate estimate_of(const Query& query, const Dims& shape, const NumberRow& row) {
  if (row.is_whole()) return estimate_of(query, shape, row.whole());
  const Precision precision = Computing::precision();
  Estimate estimate{Array::zeros(shape), std::vector<double>(row.size())};
  const double* values = row.plane(NumberRow::values);
  if (query.kind == Query::Kind::derivative) {
    const double unit = format_of(DType::float64).unit;
    const double* slopes = row.plane(NumberRow::slopes);
    const double* errors = row.plane(NumberRow::slope_errors);
    for (Index i = 0; i < row.size(); ++i) {
      const double slope = slopes == nullptr ? 0 : slopes[i];
      estimate.value.values[i] = std::isnan(values[i]) ? NAN : slope;
      estimate.bound[i] = errors == nullptr ? 0 : errors[i] * unit;
    }
    return estimate;
  }
  const double* errors = row.plane(NumberRow::errors);
  for (Index i = 0; i < row.size(); ++i) {
    const double bound = precision.bound(values[i], {.error = errors == nullptr ? 0 : errors[i]});
    estimate.value.values[i] = values[i];
    estimate.bound[i] = std::isnan(bound) ? HUGE_VAL : bound;
  }
  return estimate;
}

}  // namespace distop::reference
