#include "reference/number.hpp"

#include <algorithm>

namespace distop::reference {
namespace {

double ties_of(const Numbers& row, double value) {
  return static_cast<double>(std::ranges::count(row, value, &Number::value));
}

}  // namespace

Number total(const Numbers& terms) {
  Number sum;
  std::vector<double> values;
  values.reserve(terms.size());
  double largest = 0;
  double error_squares = 0;
  for (const Number& term : terms) {
    sum.value += values.emplace_back(term.value);
    sum.slope += term.slope;
    sum.slope_error += term.slope_error + std::abs(sum.slope);
    sum.doubt.error += term.doubt.error;
    error_squares += term.doubt.error * term.doubt.error;
    largest = std::max(largest, std::abs(term.value));
  }
  if (largest == 0) return sum;
  double squares = 0;
  for (const double value : values) squares += value / largest * (value / largest);
  const Texture texture = texture_of(values);
  // The errors that terms of random sign bring with them mostly cancel too.
  if (texture == Texture::signed_noise && std::isnormal(error_squares)) {
    sum.doubt.error = std::min(sum.doubt.error, 6 * std::sqrt(error_squares));
  }
  const Doubt doubt = doubt_of_sum(sum.value, largest * std::sqrt(squares),
                                   static_cast<double>(terms.size()), texture);
  sum.doubt = {sum.doubt.error + doubt.error, doubt.spread};
  return sum;
}

Number statistic(const Numbers& terms) {
  Number sum = total(terms);
  sum.doubt.spread = 0;
  return sum;
}

Number extreme(const Numbers& row, double sign) {
  Number best(-sign * HUGE_VAL);
  for (const Number& x : row) {
    if (sign * x.value > sign * best.value || std::isnan(x.value)) best.value = x.value;
  }
  const double ties = ties_of(row, best.value);
  for (const Number& x : row) {
    if (x.value != best.value) continue;
    best.slope += x.slope / ties;
    best.slope_error += 2 * std::abs(x.slope);
  }
  return best;
}

Numbers extreme_gradient(const Numbers& row, double sign, const Number& dy) {
  const double best = extreme(row, sign).value;
  const Number share = dy / ties_of(row, best);
  Numbers dx;
  for (const Number& x : row) dx.push_back(share * (x.value == best ? 1 : 0));
  return dx;
}

}  // namespace distop::reference
