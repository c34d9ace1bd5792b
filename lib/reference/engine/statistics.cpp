#include "reference/engine/statistics.hpp"

#include <algorithm>

#include "core/vectorized.hpp"

namespace distop::reference {
namespace {

// Adds up `term(i)` in a few lanes, which keeps short rows quick too.
template <typename Term, typename Add = std::plus<>>
[[gnu::always_inline]] inline double total_of(Index count, Term term, Add add = {}) {
  constexpr Index few = 8;
  std::array<double, few> totals{};
  Index i = 0;
  for (; i + few <= count; i += few) {
#pragma omp simd
    for (Index lane = 0; lane < few; ++lane) totals[lane] = add(totals[lane], term(i + lane));
  }
  double total = 0;
  for (const double lane : totals) total = add(total, lane);
  for (; i < count; ++i) total = add(total, term(i));
  return total;
}

struct PlaneSums {
  double sum;
  double largest;
  double squares;  // over the largest
  double errors = 0;
  double error_squares = 0;
};

// `errors` may be null.
DISTOP_VECTORIZED PlaneSums sums_of(const double* values, const double* errors, Index count) {
  const auto larger = [](double a, double b) { return a < b ? b : a; };
  const double largest = total_of(
      count, [=](Index i) { return std::abs(values[i]); }, larger);
  const auto square_at = [=](Index i) {
    const double share = values[i] / largest;
    return values[i] == 0 ? 0 : share * share;
  };
  PlaneSums sums{.sum = total_of(count, [=](Index i) { return values[i]; }),
                 .largest = largest,
                 .squares = total_of(count, square_at)};
  if (errors == nullptr) return sums;
  sums.errors = total_of(count, [=](Index i) { return errors[i]; });
  sums.error_squares = total_of(count, [=](Index i) { return errors[i] * errors[i]; });
  return sums;
}

}  // namespace

void TermStores::add(const Number& term) {
  own_.add({term.stored.own, term.stored.own.root()});
  shared_.add({term.stored.shared, term.stored.shared.root()});
  magnitude_ += std::abs(term.value);
  lean_ += term.lean;
  lean_sizes_ += std::abs(term.lean);
}

void TermStores::merge(const TermStores& other) {
  own_.add(other.own_);
  shared_.add(other.shared_);
  magnitude_ += other.magnitude_;
  lean_ += other.lean_;
  lean_sizes_ += other.lean_sizes_;
}

// A share of the terms' errors adds up, and the rest is a random walk.
Stores TermStores::Totals::with_lasting(double share) const {
  const double lasting = share == 0 ? 0 : share * roots;
  return {std::min(stores.worst, (share == 0 ? 0 : share * stores.worst) + 4 * stores.root()),
          std::min(roots * roots, lasting * lasting + stores.squares)};
}

// A shared error scales all terms, or shifts them. The first cancels as far as the terms do, and
// the second as far as their leans do.
Stores TermStores::in_sum(double sum, DataPattern pattern) const {
  const double one_sided = std::max(magnitude_ > 0 ? std::abs(sum) / magnitude_ : 1,
                                    lean_sizes_ > 0 ? std::abs(lean_) / lean_sizes_ : 0);
  Stores stores = shared_.with_lasting(one_sided);
  stores += own_.with_lasting(pattern == DataPattern::regular ? 1 : lasting_share * one_sided);
  return stores;
}

void RunningSum::add(const Numbers& terms) {
  RunningSum part;
  std::vector<double> values;
  values.reserve(terms.size());
  for (const Number& term : terms) {
    values.push_back(term.value);
    part.sum_.value += term.value;
    part.sum_.slope += term.slope;
    part.sum_.may_overflow |= term.may_overflow;
    part.sum_.slope_error += term.slope_error + std::abs(part.sum_.slope);
    part.sum_.rounding.error += term.rounding.error;
    part.error_squares_ += term.rounding.error * term.rounding.error;
    part.largest_ = std::max(part.largest_, std::abs(term.value));
  }
  if (Computing::precision().stores_intermediates()) {
    for (const Number& term : terms) part.stores_.add(term);
  }
  part.count_ = static_cast<double>(terms.size());
  for (const double value : values)
    part.squares_ += value == 0 ? 0 : value / part.largest_ * (value / part.largest_);
  merge(part);
  sampler_.add(values);
}

void RunningSum::add_row(const NumberRow& terms) {
  if (terms.is_whole()) return add(terms.whole());
  const double* values = terms.plane(NumberRow::values);
  const PlaneSums sums = sums_of(values, terms.plane(NumberRow::errors), terms.size());
  RunningSum part;
  part.sum_.value = sums.sum;
  part.sum_.rounding.error = sums.errors;
  part.count_ = static_cast<double>(terms.size());
  part.largest_ = sums.largest;
  part.squares_ = sums.squares;
  part.error_squares_ = sums.error_squares;
  if (const double* slopes = terms.plane(NumberRow::slopes)) {
    const double* errors = terms.plane(NumberRow::slope_errors);
    double slope = 0;
    double slope_error = 0;
    for (Index i = 0; i < terms.size(); ++i) {
      slope += slopes[i];
      slope_error += (errors == nullptr ? 0 : errors[i]) + std::abs(slope);
    }
    part.sum_.slope = slope;
    part.sum_.slope_error = slope_error;
  }
  merge(part);
  sampler_.add({values, static_cast<std::size_t>(terms.size())});
}

void RunningSum::merge(const RunningSum& other) {
  sum_.value += other.sum_.value;
  sum_.slope += other.sum_.slope;
  sum_.may_overflow |= other.sum_.may_overflow;
  sum_.slope_error += other.sum_.slope_error + (count_ > 0 ? std::abs(sum_.slope) : 0);
  sum_.rounding.error += other.sum_.rounding.error;
  count_ += other.count_;
  error_squares_ += other.error_squares_;
  const double largest = std::max(largest_, other.largest_);
  const auto rescaled = [&](const RunningSum& part) {
    return part.largest_ == 0 ? 0 : part.squares_ * std::pow(part.largest_ / largest, 2);
  };
  squares_ = rescaled(*this) + rescaled(other);
  largest_ = largest;
  sampler_.merge(other.sampler_);
  stores_.merge(other.stores_);
}

Number RunningSum::total(double ranks, double passes) const {
  Number sum = sum_;
  const DataPattern pattern = sampler_.pattern();
  const double norm = largest_ * std::sqrt(squares_);
  if (Computing::precision().stores_intermediates()) {
    const Addends addends{sum.value, norm, stores_.magnitude(), pattern};
    sum.stored = stores_of_parts(addends, std::min({passes, most_passes, count_}));
    sum.stored.shared += stores_.in_sum(sum.value, pattern);
    // A whole row shares its statistic, and so all of that's errors.
    const auto [own, shared] = stores_of_parts(addends, std::min(ranks, count_));
    sum.stored.shared += {own.worst, std::max(own.squares, shared.squares)};
    sum.lean = stores_.lean();
    sum = with_stores(sum, {}, 0, {}, 0, {.roundings = count_ > 1 ? 1.0 : 0.0});
  }
  if (largest_ == 0) return sum;
  // The errors that terms of random sign bring with them mostly cancel too.
  if (pattern == DataPattern::signed_noise && std::isnormal(error_squares_)) {
    sum.rounding.error = std::min(sum.rounding.error, 6 * std::sqrt(error_squares_));
  }
  const ErrorBound rounding = error_of_sum(sum.value, norm, count_, pattern);
  sum.rounding = {sum.rounding.error + rounding.error, rounding.spread};
  return sum;
}

void Extreme::add(const Number& x, double sign) {
  Extreme one;
  one.best_ = sign * x.value;
  one.ties_ = 1;
  one.slopes_ = x.slope;
  one.slope_sizes_ = std::abs(x.slope);
  merge(one);
}

void Extreme::add_row(const NumberRow& row, double sign) {
  for (Index i = 0; i < row.size(); ++i) {
    if (!(sign * row.value(i) < best_)) add(row[i], sign);
  }
}

void Extreme::merge(const Extreme& other) {
  if (other.best_ == best_) {
    ties_ += other.ties_;
    slopes_ += other.slopes_;
    slope_sizes_ += other.slope_sizes_;
  } else if (other.best_ > best_ || std::isnan(other.best_)) {
    *this = other;
  }
}

Number Extreme::value(double sign) const {
  Number best(sign * best_, ties_ == 0 ? 0 : slopes_ / ties_);
  best.slope_error = 2 * slope_sizes_;
  return best;
}

// A NaN equals nothing, so it has no ties, and every share of its gradient is 0 / 0.
Number Extreme::gradient(const Number& x, double sign, const Number& dy) const {
  return dy / (std::isnan(best_) ? 0 : ties_) * (sign * x.value == best_ ? 1 : 0);
}

}  // namespace distop::reference
