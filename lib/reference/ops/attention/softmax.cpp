#include "reference/ops/attention/softmax.hpp"

namespace distop::reference {
namespace {

constexpr double squared(double x) { return x * x; }

// The most that one operation can lose.
struct Losses {
  double arithmetic;  // of its result
  double store = 0;   // the same, where a program keeps it in 16 bits or cuts it to TF32
  double stored_underflow = 0;
  double underflow;  // its square still has room in a float64

  explicit Losses(const Precision& precision)
      : arithmetic(precision.arithmetic),
        store(precision.product / 2),
        underflow(precision.accumulator > DBL_EPSILON ? FLT_MIN : 1e-100) {
    if (!precision.stores_intermediates()) return;
    store = precision.storage;
    stored_underflow = precision.storage * precision.least_normal;
  }

  // The square of the doubt that a few operations and three stores give a result.
  double of_steps(double value) const {
    return (squared(4 * arithmetic) + 3 * squared(store)) * squared(value) +
           squared(underflow + std::min(std::abs(value), stored_underflow));
  }
  // The share of a sum of one sign.
  double of_sum(double terms, bool is_regular) const {
    return arithmetic * (2 + std::sqrt(terms) / 2 + (is_regular ? terms / 16 : 0));
  }
};

// A dot product's running sums are as large as its result, or as the norm of its terms. Its factors
// may be scaled and stored first, and its result before and after it is scaled.
class DotDoubts {
 public:
  DotDoubts(const DotProducts& products, Index query, Range keys, const Losses& losses)
      : norms_(&products.right.norms[keys.start]), losses_(&losses) {
    const double root = std::sqrt(static_cast<double>(std::max<Index>(products.left.width(), 1)));
    scale_ = std::abs(products.scale) * products.left.norms[query] / root;
    additions_ = losses.arithmetic * (root + 2);
  }

  double norm_of_terms(Index j) const { return scale_ * norms_[j]; }
  double of_additions(Index j, double value) const {
    return additions_ * (std::abs(value) + 2 * norm_of_terms(j));
  }
  double square_of(Index j, double value) const {
    return squared(of_additions(j, value)) +
           2 * squared(losses_->store) * (squared(value) + squared(norm_of_terms(j))) +
           squared(losses_->underflow + losses_->stored_underflow);
  }

 private:
  const double* norms_;
  const Losses* losses_;
  double scale_;
  double additions_;
};

// Another program may keep a row's log-sum-exp as one number, which it rounds at each merge of two
// blocks. To store it in 16 bits is sound up to 16, as in a softmax.
double doubt_of_logsumexp(double logsumexp, const Losses& losses) {
  const Precision& precision = Computing::precision();
  if (!precision.foreign) return 0;
  const double size = std::abs(logsumexp);
  const double stored =
      precision.stores_intermediates() ? losses.store * std::min(size, 8.0) / 2 : 0;
  return std::sqrt(precision.ranks_per_statistic + 1) *
         std::hypot(losses.arithmetic * size, stored);
}

// One query's scores, and which of them it sees.
struct ScoreRow {
  std::span<const double> scores;
  std::vector<Index> seen;
  Index top = 0;  // the place of the largest
};

// Returns the log-sum-exp, less the largest score.
double exponentiate_row(const ScoreRow& row, std::span<double> p) {
  double total = 0;
  for (const Index j : row.seen) {
    p[j] = std::exp(row.scores[j] - row.scores[row.top]);
    total += p[j];
  }
  for (const Index j : row.seen) p[j] /= total;
  return std::log(total);
}

// If each score l is off by e[l], then p[j] is off by p[j] (e[j] - the sum of p[l] e[l]). For the
// largest weight that is p ((1 - p) e - the sum over the others), so a saturated row keeps its
// digits however large its scores are.
void doubt_row(const ScoreRow& row, std::span<const double> p, double log_total,
               const DotDoubts& of_score, const Losses& losses, bool is_regular,
               std::span<double> doubt_squares) {
  const double largest = row.scores[row.top];
  double rest = 0;
  double rest_squares = 0;
  for (const Index j : row.seen) {
    doubt_squares[j] =
        of_score.square_of(j, row.scores[j]) + squared(losses.store * (row.scores[j] - largest));
    if (j == row.top) continue;
    rest += p[j];
    rest_squares += squared(p[j]) * doubt_squares[j];
  }
  const double of_logsumexp = doubt_of_logsumexp(largest + log_total, losses);
  const double shared = rest_squares + squared(of_logsumexp) +
                        squared(losses.of_sum(static_cast<double>(row.seen.size()), is_regular));
  const double from_top = squared(p[row.top]) * doubt_squares[row.top];
  // Derivatives tell only what small errors do. A large one may give a weight the whole row.
  const double ceiling = most_doubts * of_logsumexp;
  const auto square_of = [&](Index j, double relative_square) {
    if (relative_square < 0.01) return squared(p[j]) * relative_square;
    const double relative = std::sqrt(relative_square);
    const double exponent = row.scores[j] - largest - log_total + most_doubts * relative;
    const double rise = (std::exp(std::min(exponent, ceiling)) - p[j]) / most_doubts;
    return squared(std::max(rise, p[j] * std::min(relative, 1.0)));
  };
  double given_up = 0;  // by the largest weight, to the others
  for (const Index j : row.seen) {
    if (j == row.top) continue;
    const double relative_square = doubt_squares[j] + from_top + shared;
    doubt_squares[j] = square_of(j, relative_square);
    if (relative_square > 1) given_up += doubt_squares[j];
    doubt_squares[j] += losses.of_steps(p[j]);
  }
  double& of_top = doubt_squares[row.top];
  of_top = square_of(row.top, squared(rest) * of_top + shared) + std::min(given_up, 1.0) +
           losses.of_steps(p[row.top]);
}

Band band_of(const DotProducts& products, Range queries, Range keys) {
  Band band = dot_products(products.left, products.right, queries, keys);
  for (double& value : band.values) value *= products.scale;
  return band;
}

// The sum of p x over a row.
struct RowMean {
  double value = 0;
  double doubt = 0;
  double norm = 0;  // of its terms
};

// Fused attention takes it from its stored output, as <left, the sum of p right>. Those terms are
// as large as the ones within each x, however small the x are.
RowMean mean_of(std::span<const double> p, std::span<const double> p_doubt_squares,
                std::span<const double> x, const DotDoubts& of_x, const double* repeats,
                const Losses& losses, bool is_regular) {
  double sum = 0;
  double squares = DBL_MIN;
  double doubt_squares = 0;
  double norm_within = 0;
  for (Index j = 0; j < std::ssize(p); ++j) {
    sum += p[j] * x[j];
    squares += repeats[j] * squared(p[j] * x[j]);
    doubt_squares +=
        repeats[j] * (p_doubt_squares[j] * (squared(x[j]) + squared(of_x.norm_of_terms(j))) +
                      squared(p[j]) * of_x.square_of(j, x[j]));
    norm_within += p[j] * of_x.norm_of_terms(j);
  }
  const double merges = Computing::precision().ranks_per_statistic;
  const double of_output = std::hypot(losses.of_sum(static_cast<double>(p.size()), is_regular),
                                      losses.store * std::sqrt(1 + merges / 2));
  doubt_squares *= std::max(1.0, squared(sum) / squares);
  doubt_squares += squared(of_output) * (squared(sum) + squared(norm_within));
  return {.value = sum, .doubt = std::sqrt(doubt_squares), .norm = std::sqrt(squares)};
}

}  // namespace

Softmax softmax_of(const DotProducts& scores, const TokenMask& mask, Range queries,
                   bool is_regular) {
  const Losses losses(Computing::precision());
  const Range keys = mask.candidates_for(queries);
  Band all = band_of(scores, queries, keys);
  Weights p{Band(queries, keys), Band(queries, keys)};
  ScoreRow row;
  for (Index query = queries.start; query < queries.stop; ++query) {
    row.scores = all.row(query);
    row.seen.clear();
    for (Index j = 0; j < keys.length(); ++j) {
      if (mask.sees(query, keys.start + j)) row.seen.push_back(j);
    }
    if (row.seen.empty()) continue;
    row.top = *std::ranges::max_element(row.seen, {}, [&](Index j) { return row.scores[j]; });
    const double log_total = exponentiate_row(row, p.values.row(query));
    doubt_row(row, p.values.row(query), log_total, DotDoubts(scores, query, keys, losses), losses,
              is_regular, p.doubt_squares.row(query));
  }
  return {.scores = std::move(all), .p = std::move(p)};
}

Slopes softmax_slopes(const Weights& p, const DotProducts& x, bool is_regular) {
  const Losses losses(Computing::precision());
  const Range queries = p.values.queries;
  const Range keys = p.values.keys;
  Slopes slopes{{band_of(x, queries, keys), Band(queries, keys)},
                std::vector<double>(queries.length())};
  if (keys.empty()) return slopes;
  for (Index query = queries.start; query < queries.stop; ++query) {
    const std::span<const double> weights = p.values.row(query);
    const std::span<const double> weight_doubts = p.doubt_squares.row(query);
    const std::span<double> values = slopes.weights.values.row(query);
    const std::span<double> doubt_squares = slopes.weights.doubt_squares.row(query);
    const DotDoubts of_x(x, query, keys, losses);
    const RowMean mean = mean_of(weights, weight_doubts, values, of_x, &x.right.repeats[keys.start],
                                 losses, is_regular);
    slopes.mean_doubts[query - queries.start] = mean.doubt;
    for (Index j = 0; j < keys.length(); ++j) {
      const double centered = values[j] - mean.value;
      const double centered_doubt = of_x.square_of(j, values[j]) + squared(mean.doubt);
      values[j] = weights[j] * centered;
      if (weight_doubts[j] == 0) continue;
      doubt_squares[j] = weight_doubts[j] * (squared(centered) + most_doubts * centered_doubt) +
                         squared(weights[j]) * centered_doubt + losses.of_steps(values[j]);
    }
    // Autograd through scores - max(scores) gives the largest the sum of all, which is rounding.
    const Index top = std::ranges::max_element(weights) - weights.begin();
    if (Computing::precision().foreign && weights[top] > 0)
      doubt_squares[top] +=
          6 * squared((losses.arithmetic + losses.store) * std::hypot(mean.norm, mean.value));
  }
  return slopes;
}

// Only the largest weight's doubt counted on the cancelling. The others just grow with the row.
void allow_for_new_scores(const DotProducts& scores, const Softmax& softmax, Weights& made) {
  // A weight that is e^10 times too large nearly overflows float16.
  constexpr double largest_exponent = 10;
  const Precision& precision = Computing::precision();
  if (!precision.foreign) return;
  Losses losses(precision);
  losses.arithmetic = precision.accumulator;  // additions need no margin for inexact functions
  const Band& p = softmax.p.values;
  for (Index query = p.queries.start; query < p.queries.stop; ++query) {
    const std::span<const double> row = softmax.scores.row(query);
    const std::span<double> doubt_squares = made.doubt_squares.row(query);
    const Index top = std::ranges::max_element(p.row(query)) - p.row(query).begin();
    const DotDoubts of_score(scores, query, p.keys, losses);
    double exponent = 0;  // by which a new score may exceed the largest
    for (Index j = 0; j < p.keys.length(); ++j) {
      if (doubt_squares[j] == 0) continue;
      const double error = most_doubts * of_score.of_additions(j, row[j]);
      exponent = std::max(exponent, row[j] - row[top] + error);
    }
    const bool may_overflow = exponent > largest_exponent;
    const double rise = may_overflow ? HUGE_VAL : std::expm1(exponent);
    for (double& square : doubt_squares) {
      if (square != 0) square *= squared(1 + rise);
    }
    if (!may_overflow)
      doubt_squares[top] += squared(made.values.row(query)[top] * rise / most_doubts);
  }
}

}  // namespace distop::reference
