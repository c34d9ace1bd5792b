#include "reference/engine/sums.hpp"

#include <algorithm>
#include <numeric>

#include "core/vectorized.hpp"

namespace distop::reference {
namespace {

// Sizes are ordered as their bits are, and a maximum of integers vectorises.
DISTOP_VECTORIZED void survey(Factor& factor) {
  const auto infinity = same_bits<Index>(HUGE_VAL);
  Index largest = 0;
  Index largest_finite = 0;
  Index fractions = 0;
  Index signs = 0;
  for (const double value : factor.values) {
    const auto bits = same_bits<Index>(std::abs(value));
    largest = std::max(largest, bits);
    largest_finite = std::max(largest_finite, bits & -Index{bits < infinity});
    fractions += value == std::rint(value) ? 0 : 1;
    signs |= Index{value > 0} | Index{value < 0} << 1;
  }
  factor.has_one_sign = signs != 3;
  factor.largest = same_bits<double>(largest_finite);
  factor.finite = largest < infinity;
  factor.whole_numbers = fractions == 0;
}

struct Cells {
  double* __restrict sums;
  double* __restrict squares;
  double* __restrict counts;
  double scale;

  void add(Index i, double term) const {
    sums[i] += term;
    squares[i] += term * scale * (term * scale);
    counts[i] += 1;
  }
};

DISTOP_VECTORIZED void add_row(Cells cells, const double* terms, Index step, double factor,
                               Index count) {
  if (step == 0) {
    const double term = factor * *terms;
    for (Index i = 0; i < count; ++i) cells.add(i, term);
  } else {
    for (Index i = 0; i < count; ++i) cells.add(i, factor * terms[i * step]);
  }
}

DISTOP_VECTORIZED void add_to_one(Cells cell, const double* terms, double factor, Index count) {
  Lanes sums{};
  Lanes squares{};
  in_lanes(count, [&](Index i, Index lane) {
    const double term = factor * terms[i];
    sums[lane] += term;
    squares[lane] += term * cell.scale * (term * cell.scale);
  });
  *cell.sums += std::accumulate(sums.begin(), sums.end(), 0.0);
  *cell.squares += std::accumulate(squares.begin(), squares.end(), 0.0);
  *cell.counts += static_cast<double>(count);
}

DISTOP_VECTORIZED void add_sums(Cells cells, const double* sums, const double* squares,
                                double terms, double unit, Index count) {
  const double square_unit = unit * cells.scale * (unit * cells.scale);
  for (Index i = 0; i < count; ++i) {
    cells.sums[i] += sums[i] * unit;
    cells.squares[i] += std::abs(squares[i]) * square_unit;
    cells.counts[i] += terms;
  }
}

// Returns whether any element has several terms.
DISTOP_VECTORIZED bool fill_empty(Cells cells, double constant, Index count) {
  Index several = 0;
  for (Index i = 0; i < count; ++i) {
    cells.sums[i] = cells.counts[i] == 0 ? constant : cells.sums[i];
    several += cells.counts[i] > 1 ? 1 : 0;
  }
  return several > 0;
}

// Leaves the bounds in place of the squares, and each sum's spread in place of its count.
template <DataPattern Kind>
DISTOP_VECTORIZED void bound_sums(Cells cells, Summing summing, Index count) {
  const double exact_count = summing.only_moves ? 1 : 0;
  const double exact_below = summing.whole_terms ? 0.5 : 0;
  const Precision& precision = summing.precision;
  const double unscale = 1 / cells.scale;
  for (Index i = 0; i < count; ++i) {
    const double terms = cells.counts[i];
    const double norm = std::sqrt(cells.squares[i]) * unscale;
    ErrorBound rounding = error_of_sum(cells.sums[i], norm, terms, Kind);
    // Small whole numbers add up exactly, in any order.
    const double magnitude = std::sqrt(terms) * norm;
    if (summing.plain_sums && magnitude * precision.arithmetic < exact_below)
      rounding.error = rounding.spread;
    const double drift = magnitude * precision.accumulator < exact_below
                             ? 0
                             : precision.drift(terms, Kind) *
                                   precision.drifting(cells.sums[i], norm, rounding, Kind);
    const double bound = precision.bound(cells.sums[i], rounding) + drift + summing.slack * terms;
    cells.squares[i] = terms <= exact_count ? 0 : bound;
    cells.counts[i] = terms <= exact_count ? 0 : rounding.spread;
  }
}

}  // namespace

void Factor::read(const Reader& reader, const Patch& patch) {
  values.resize(volume(patch.box.shape));
  reader.read(patch, values.data());
  survey(*this);
}

Sums::Sums(const Box& tile)
    : tile_(tile), sums_(volume(tile.shape)), squares_(sums_.size()), counts_(sums_.size()) {}

void Sums::rescale() {
  const double largest = facts_.largest;
  const bool is_extreme = largest > 1e100 || largest < 1e-100;
  const double scale = is_extreme && std::isnormal(1 / largest) ? 1 / largest : 1;
  if (scale == scale_) return;
  for (double& square : squares_) square = square * (scale / scale_) * (scale / scale_);
  scale_ = scale;
}

void Sums::expect(const Factor& first, const Factor* second, bool main) {
  facts_.largest =
      std::max(facts_.largest, first.largest * (second == nullptr ? 1 : second->largest));
  if (second != nullptr)
    facts_.largest_factor = std::max({facts_.largest_factor, first.largest, second->largest});
  facts_.whole_numbers &= first.whole_numbers && (second == nullptr || second->whole_numbers);
  rescale();
  if (!main) return;
  facts_.has_one_sign &= first.has_one_sign && (second == nullptr || second->has_one_sign);
  facts_.samplers[0].add(first.values);
  if (second != nullptr) facts_.samplers[1].add(second->values);
}

void Sums::add(const Run& run, const std::array<int, 3>& roles, const Factor& first,
               const Factor* second) {
  const auto [r, p, q] = roles;
  const Cells cells{&sums_[run.at[r]], &squares_[run.at[r]], &counts_[run.at[r]], scale_};
  const double* a = &first.values[run.at[p]];
  const double one = 1;
  const double* b = second == nullptr ? &one : &second->values[run.at[q]];
  constexpr Index worth_a_call = 16;
  if (run.count >= worth_a_call && run.step[q] == 0) {
    if (run.step[r] == 1) return add_row(cells, a, run.step[p], run.weight * *b, run.count);
    if (run.step[r] == 0 && run.step[p] == 1)
      return add_to_one(cells, a, run.weight * *b, run.count);
  }
  const auto term = [weight = run.weight, a, b, a_step = run.step[p], b_step = run.step[q]](
                        Index i) { return weight * a[i * a_step] * b[i * b_step]; };
  if (run.step[r] != 0) {
    for (Index i = 0; i < run.count; ++i) cells.add(i * run.step[r], term(i));
    return;
  }
  // All terms go to one element, whose totals stay in registers meanwhile.
  double sum = *cells.sums;
  double squares = *cells.squares;
  for (Index i = 0; i < run.count; ++i) {
    sum += term(i);
    squares += term(i) * scale_ * (term(i) * scale_);
  }
  *cells.sums = sum;
  *cells.squares = squares;
  *cells.counts += static_cast<double>(run.count);
}

void Sums::add(Index element, double term) {
  Cells{sums_.data(), squares_.data(), counts_.data(), scale_}.add(element, term);
}

void Sums::add(const Box& box, const double* sums, const double* squares, double count,
               double unit) {
  facts_.longest_piece = std::max(facts_.longest_piece, count);
  for_each_shared_run(box, tile_, [&](Index from, Index to, Index length) {
    add_sums({&sums_[to], &squares_[to], &counts_[to], scale_}, sums + from, squares + from, count,
             unit, length);
  });
}

void Sums::combine(const Team& team) {
  team.combine(std::span(&facts_, 1), [](Facts& own, const Facts& other) {
    own.largest = std::max(own.largest, other.largest);
    own.largest_factor = std::max(own.largest_factor, other.largest_factor);
    own.whole_numbers &= other.whole_numbers;
    own.has_one_sign &= other.has_one_sign;
    own.longest_piece = std::max(own.longest_piece, other.longest_piece);
    for (const int factor : {0, 1}) own.samplers[factor].merge(other.samplers[factor]);
  });
  rescale();
  for (std::vector<double>* cells : {&sums_, &squares_, &counts_})
    team.combine(std::span(*cells), [](double& own, double other) { own += other; });
}

std::vector<StorageError> Sums::storage_errors(const Summing& summing, DataPattern pattern) const {
  std::vector<StorageError> errors(sums_.size());
  for (std::size_t i = 0; i < errors.size(); ++i) {
    const double terms = counts_[i];
    if (terms <= (summing.only_moves ? 1 : 0)) continue;
    const double sum = sums_[i];
    const double norm = std::sqrt(squares_[i]) / scale_;
    // Terms of one sign add up to their sum, and a bias is within their norm.
    const double magnitude = std::min(std::sqrt(terms) * norm,
                                      facts_.has_one_sign ? std::abs(sum) + 2 * norm : HUGE_VAL);
    StorageError& error = errors[i];
    // The one addition of two operands is the result's own rounding.
    if (terms > 2 || !summing.only_moves || summing.precision.rounds_parts)
      error = stores_of_parts({sum, norm, magnitude, pattern}, std::min(terms, summing.parts));
    if (summing.stores_terms && terms > 1) error.own += {magnitude, norm * norm};
    // A linear op may be applied to each summand, and those are larger than their total.
    if (summing.precision.has_partial_operand) error.own += Stores{magnitude, norm * norm}.times(4);
    if (summing.weights > 0) error.shared += Stores::one(summing.weights * std::abs(sum));
    if (summing.derives_weights)
      error.own += {terms * facts_.largest / 2, terms * Stores::one(facts_.largest / 4).squares};
  }
  return errors;
}

Estimate Sums::finish(const Summing& summing) && {
  const Cells cells{sums_.data(), squares_.data(), counts_.data(), scale_};
  const Index size = std::ssize(sums_);
  if (!fill_empty(cells, summing.constant, size) && summing.only_moves)
    return {{tile_.shape, std::move(sums_)}, {}};
  Summing own = summing;
  own.whole_terms &= facts_.whole_numbers;
  // The reference's own pieces were a library's chains too.
  own.precision.longest_chain = std::max(own.precision.longest_chain, facts_.longest_piece);
  own.slack = summing.slack == 0 ? 0 : summing.slack * facts_.largest;
  // Units for bfloat16 and TF32 take a subnormal factor for zero.
  if (summing.precision.accumulation == Accumulation::truncated)
    own.slack += std::numeric_limits<float>::min() * facts_.largest_factor;
  const DataPattern pattern = std::max(facts_.samplers[0].pattern(), facts_.samplers[1].pattern());
  const Precision& precision = own.precision;
  const double most_terms = size > 0 ? std::ranges::max(counts_) : 0;
  std::vector<StorageError> stored;
  if (precision.stores_intermediates()) stored = storage_errors(own, pattern);
  switch (pattern) {
    case DataPattern::regular: bound_sums<DataPattern::regular>(cells, own, size); break;
    case DataPattern::varied: bound_sums<DataPattern::varied>(cells, own, size); break;
    case DataPattern::signed_noise: bound_sums<DataPattern::signed_noise>(cells, own, size); break;
  }
  Estimate estimate{{tile_.shape, std::move(sums_)}, std::move(squares_)};
  estimate.drift = precision.drift(most_terms, pattern);
  for (std::size_t i = 0; i < stored.size(); ++i) {
    const double value = estimate.value.values[i];
    const double other = std::max(estimate.bound[i] - precision.store_of(value), 0.0);
    // Coordinates round differently in each element.
    const double slack = std::min(other, own.slack * most_terms);
    Noise& noise =
        estimate.noise.emplace_back(noise_of(value, stored[i], precision.storage, other - slack));
    noise.random += slack / 4;
    estimate.bound[i] += precision.store_of(stored[i].limit());
  }
  // An infinite term is no overflow, so only the finite ones count here.
  if (!precision.part_may_overflow({0, most_terms * facts_.largest})) return estimate;
  for (Index i = 0; i < size; ++i) {
    if (precision.part_may_overflow({0, counts_[i]})) estimate.excuse(i);
  }
  return estimate;
}

}  // namespace distop::reference
