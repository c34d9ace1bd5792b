#include <algorithm>

#include "core/box.hpp"
#include "core/vectorized.hpp"
#include "reference/engine/number_row.hpp"

// Each operation has a *rule*: its common case on one element, with no branch. A row in which the
// rule meets anything else is done again Number by Number.
namespace distop::reference {
namespace {

constexpr Index stretch = 256;  // elements at a time
using Stretch = std::array<double, stretch>;
using Planes = std::array<const double*, NumberRow::parts>;

// An operand's planes, stretch by stretch.
class Stretches {
 public:
  Stretches(const RowOrNumber& operand, Index size)  // NOLINT(*-member-init)
      : row_(operand.row()) {
    if (row_ != nullptr) {
      fits_ = !row_->is_whole();
      has_slopes_ = row_->plane(NumberRow::slopes) != nullptr;
      return;
    }
    const Number number = operand[0];
    fits_ = fits_planes(number);
    has_slopes_ = number.slope != 0 || number.slope_error != 0;
    const std::array parts{number.value, number.rounding.error, number.slope, number.slope_error};
    for (std::size_t part = 0; part < parts.size(); ++part)
      std::fill_n(repeated_[part].begin(), std::min(size, stretch), parts[part]);
  }

  bool fits() const { return fits_; }
  bool has_slopes() const { return has_slopes_; }
  Planes from(Index first) const {
    static constexpr Stretch zeros{};
    Planes planes{};
    for (int part = 0; part < NumberRow::parts; ++part) {
      planes[part] = repeated_[part].data();
      if (row_ == nullptr) continue;
      const double* plane = row_->plane(static_cast<NumberRow::Part>(part));
      planes[part] = plane == nullptr ? zeros.data() : plane + first;
    }
    return planes;
  }

 private:
  const NumberRow* row_;
  bool fits_ = false;
  bool has_slopes_ = false;
  std::array<Stretch, NumberRow::parts> repeated_;
};

struct Ruling {
  Number result;
  bool is_unusual = false;
};

template <bool HasSlopes>
[[gnu::always_inline]] inline Number number_in(const Planes& planes, Index i) {
  Number number(planes[NumberRow::values][i], HasSlopes ? planes[NumberRow::slopes][i] : 0);
  number.rounding.error = planes[NumberRow::errors][i];
  number.slope_error = HasSlopes ? planes[NumberRow::slope_errors][i] : 0;
  return number;
}

// `rule(a, b, i)` also gets the element's place in the row. Returns whether all were usual.
template <bool HasSlopes, typename Rule>
DISTOP_VECTORIZED [[gnu::flatten]] bool apply_to(Rule rule, Planes a, Planes b, Range range,
                                                 NumberRow& results) {
  double* values = results.plane(NumberRow::values) + range.start;
  double* errors = values + results.size();
  [[maybe_unused]] double* slopes = HasSlopes ? errors + results.size() : nullptr;
  [[maybe_unused]] double* slope_errors = HasSlopes ? slopes + results.size() : nullptr;
  const Index count = range.length();
  double unusual = 0;
#pragma omp simd reduction(+ : unusual)
  for (Index i = 0; i < count; ++i) {
    unusual += [&] {
      const Ruling ruling =
          rule(number_in<HasSlopes>(a, i), number_in<HasSlopes>(b, i), range.start + i);
      values[i] = ruling.result.value;
      errors[i] = ruling.result.rounding.error;
      if constexpr (HasSlopes) {
        slopes[i] = ruling.result.slope;
        slope_errors[i] = ruling.result.slope_error;
      }
      return ruling.is_unusual ? 1.0 : 0.0;
    }();
  }
  return unusual == 0;
}

// `alone(a, b, i)` is the operation on Numbers.
template <typename Rule, typename Alone>
NumberRow combined(Index size, const RowOrNumber& a, const RowOrNumber& b, Rule rule, Alone alone) {
  const Stretches left(a, size);
  const Stretches right(b, size);
  if (left.fits() && right.fits()) {
    const bool has_slopes = left.has_slopes() || right.has_slopes();
    NumberRow results =
        NumberRow::in_planes(size, has_slopes ? NumberRow::parts : NumberRow::slopes);
    const auto apply = has_slopes ? apply_to<true, Rule> : apply_to<false, Rule>;
    bool is_usual = true;
    for (Index first = 0; first < size && is_usual; first += stretch) {
      const Range range{first, std::min(first + stretch, size)};
      is_usual = apply(rule, left.from(first), right.from(first), range, results);
    }
    if (is_usual) return results;
  }
  Numbers numbers;
  numbers.reserve(size);
  for (Index i = 0; i < size; ++i) numbers.push_back(alone(a[i], b[i], i));
  return numbers;
}

template <typename Rule, typename Operation>
NumberRow binary(const RowOrNumber& a, const RowOrNumber& b, Rule rule, Operation operation) {
  DISTOP_ASSERT(a.row() != nullptr || b.row() != nullptr, "arithmetic on rows has no row");
  const Index size = (a.row() != nullptr ? a : b).row()->size();
  DISTOP_ASSERT(b.row() == nullptr || b.row()->size() == size, "rows differ in their length");
  return combined(
      size, a, b, [=](const Number& x, const Number& y, Index) { return rule(x, y); },
      [=](const Number& x, const Number& y, Index) { return operation(x, y); });
}

// The C library's scalar `function` gives the values, so they share no code with distop's kernels.
// `rule(x, value, derivative)` does the rest.
template <typename Rule>
NumberRow unary(const NumberRow& x, Tangent (*function)(double), Rule rule,
                Number (*alone)(const Number&)) {
  std::vector<Tangent> tangents(x.is_whole() ? 0 : x.size());
  for (Index i = 0; i < std::ssize(tangents); ++i) tangents[i] = function(x.value(i));
  const auto on_tangents = [rule, at = tangents.data()](const Number& own, const Number&, Index i) {
    return rule(own, Tangent{at[i].value, at[i].derivative});
  };
  return combined(x.size(), x, 0.0, on_tangents,
                  [=](const Number& own, const Number&, Index) { return alone(own); });
}

Ruling follow(const Number& x, Tangent tangent) {
  return {plain_chain(tangent.value, x, tangent.derivative, {}, 0, cost_of_a_function)};
}

NumberRow plain_function(const NumberRow& x, Tangent (*function)(double),
                         Number (*alone)(const Number&)) {
  return unary(
      x, function, [](const Number& own, Tangent tangent) { return follow(own, tangent); }, alone);
}

}  // namespace

NumberRow operator+(const RowOrNumber& a, const RowOrNumber& b) {
  const auto rule = [](const Number& x, const Number& y) {
    return Ruling{plain_chain(x.value + y.value, x, 1, y, 1, cost_of_adding)};
  };
  return binary(a, b, rule, std::plus());
}

NumberRow operator-(const RowOrNumber& a, const RowOrNumber& b) {
  const auto rule = [](const Number& x, const Number& y) {
    return Ruling{plain_chain(x.value - y.value, x, 1, y, -1, cost_of_adding)};
  };
  return binary(a, b, rule, std::minus());
}

NumberRow operator*(const RowOrNumber& a, const RowOrNumber& b) {
  const double unit = Computing::precision().arithmetic;
  const auto rule = [unit, lost = subnormal_error()](const Number& x, const Number& y) {
    Number product = plain_chain(x.value * y.value, x, y.value, y, x.value, cost_of_multiplying);
    product.rounding.error += product_of_errors(x, y, unit);
    product.rounding.error += if_subnormal(product.value, lost);
    return Ruling{product};
  };
  return binary(a, b, rule, std::multiplies());
}

NumberRow operator/(const RowOrNumber& a, const RowOrNumber& b) {
  const double unit = Computing::precision().arithmetic;
  const auto rule = [unit, lost = subnormal_error()](const Number& x, const Number& y) {
    const double value = x.value / y.value;
    Number quotient = plain_chain(value, x, 1 / y.value, y, -value / y.value, cost_of_dividing);
    quotient.rounding.error += if_subnormal(value, lost);
    return Ruling{quotient, unit * y.rounding.error > small_error * std::abs(y.value)};
  };
  return binary(a, b, rule, std::divides());
}

NumberRow operator-(const NumberRow& x) {
  const auto rule = [](const Number& own, const Number&) {
    return Ruling{plain_chain(-own.value, own, -1, {}, 0, {0})};
  };
  return binary(x, 0.0, rule, [](const Number& own, const Number&) { return -own; });
}

NumberRow exp(const NumberRow& x) {
  const double unit = Computing::precision().arithmetic;
  const auto rule = [unit, least = least_kept_power()](const Number& own, Tangent tangent) {
    Ruling ruling = follow(own, tangent);
    const bool is_lost = tangent.value < least;
    const double lost = unit > 0 ? tangent.value / unit : 0;
    ruling.result.rounding.error += is_lost ? lost : 0;
    ruling.is_unusual = (is_lost ? 0 : unit * own.rounding.error) > small_error;
    return ruling;
  };
  return unary(x, tangent_of_exp, rule, exp);
}

NumberRow log(const NumberRow& x) { return plain_function(x, tangent_of_log, log); }
NumberRow log1p(const NumberRow& x) { return plain_function(x, tangent_of_log1p, log1p); }
NumberRow tanh(const NumberRow& x) { return plain_function(x, tangent_of_tanh, tanh); }
NumberRow erf(const NumberRow& x) { return plain_function(x, tangent_of_erf, erf); }

NumberRow sqrt(const NumberRow& x) {
  const auto rule = [unit = Computing::precision().arithmetic](const Number& own, Tangent tangent) {
    Ruling ruling = follow(own, tangent);
    ruling.is_unusual = unit * own.rounding.error > small_error * own.value;
    return ruling;
  };
  return unary(x, tangent_of_sqrt, rule, sqrt);
}

// In the form that cannot overflow. Another program's exp(-x) may, and then it has zero.
NumberRow sigmoid(const NumberRow& x) {
  const Mask is_upper = mask_of(x.size(), [&](Index i) { return x.value(i) >= 0; });
  const NumberRow power = exp(choose(is_upper, -x, x));
  NumberRow share = choose(is_upper, 1, power) / (1 + power);
  share.amend_if_foreign([](Index, Number& own) {
    if (own.value * Computing::precision().largest < 2) own = perhaps_lost(own);
  });
  return share;
}

NumberRow choose(const Mask& mask, const RowOrNumber& a, const RowOrNumber& b) {
  const auto rule = [holds = mask.data()](const Number& x, const Number& y, Index i) {
    const auto pick = [&](double first, double second) { return holds[i] != 0 ? first : second; };
    Number chosen(pick(x.value, y.value), pick(x.slope, y.slope));
    chosen.rounding.error = pick(x.rounding.error, y.rounding.error);
    chosen.slope_error = pick(x.slope_error, y.slope_error);
    return Ruling{chosen};
  };
  return combined(std::ssize(mask), a, b, rule,
                  [&](const Number& x, const Number& y, Index i) { return mask[i] != 0 ? x : y; });
}

}  // namespace distop::reference
