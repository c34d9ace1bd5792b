#include "reference/ops/attention/weighted_sums.hpp"

#include <unordered_map>

#include "core/vectorized.hpp"

namespace distop::reference {
namespace {

struct Strided {
  const double* data;
  Index row_step;
  Index column_step = 1;

  const double& at(Index row, Index column) const {
    return data[row * row_step + column * column_step];
  }
  Strided from(Index row, Index column) const { return {&at(row, column), row_step, column_step}; }
};

constexpr Index tall = 4;
constexpr Index wide = 8;

// c[rows, width] += a[rows, depth] b[depth, width]. It takes a few columns of b at a time, and
// forms their sums for a few rows of c in registers.
DISTOP_VECTORIZED void add_product(Strided a, Strided b, Index rows, Index depth, Index width,
                                   double* c) {
  std::vector<double> columns(depth * wide);
  for (Index j = 0; j < width; j += wide) {
    const Index count = std::min(wide, width - j);
    for (Index l = 0; l < depth; ++l) {
      for (Index n = 0; n < wide; ++n) columns[l * wide + n] = b.at(l, j + std::min(n, count - 1));
    }
    for (Index i = 0; i < rows; i += tall) {
      std::array<const double*, tall> factors;
      for (Index m = 0; m < tall; ++m) factors[m] = &a.at(std::min(i + m, rows - 1), 0);
      std::array<std::array<double, wide>, tall> sums{};
      for (Index l = 0; l < depth; ++l) {
#pragma GCC unroll 4
        for (Index m = 0; m < tall; ++m) {
#pragma GCC unroll 1  // so that this is the loop which is vectorised
          for (Index n = 0; n < wide; ++n)
            sums[m][n] += factors[m][l * a.column_step] * columns[l * wide + n];
        }
      }
      for (Index m = 0; m < std::min(tall, rows - i); ++m) {
        for (Index n = 0; n < count; ++n) c[(i + m) * width + j + n] += sums[m][n];
      }
    }
  }
}

Strided rows_from(const Array& matrix, Index first) {
  return {matrix.values.data() + first * matrix.shape[1], matrix.shape[1]};
}

}  // namespace

Head::Head(Array read) : values(std::move(read)), repeats(values.shape[0], 1), squares(values) {
  const Index tokens = values.shape[0];
  for (Index token = 0; token < tokens; ++token) {
    double sum = 0;
    for (Index d = 0; d < width(); ++d) {
      const double value = values.values[token * width() + d];
      squares.values[token * width() + d] = value * value;
      sum += value * value;
    }
    norms.push_back(std::sqrt(sum));
  }
}

void Head::count_repeats(const Head& other) {
  std::vector<std::uint64_t> hashes(repeats.size());
  std::unordered_map<std::uint64_t, double> counts;
  for (Index token = 0; token < std::ssize(repeats); ++token) {
    for (const Head* head : {static_cast<const Head*>(this), &other}) {
      const auto* row = reinterpret_cast<const char*>(rows_from(head->values, token).data);
      hashes[token] =
          31 * hashes[token] + std::hash<std::string_view>()({row, head->width() * sizeof(double)});
    }
    ++counts[hashes[token]];
  }
  for (Index token = 0; token < std::ssize(repeats); ++token) {
    repeats[token] = counts[hashes[token]];
    for (Index d = 0; d < width(); ++d) squares.values[token * width() + d] *= repeats[token];
  }
}

Band dot_products(const Head& left, const Head& right, Range queries, Range keys) {
  Band products(queries, keys);
  if (left.width() == 0) return products;
  const Strided transposed{rows_from(right.values, keys.start).data, 1, right.width()};
  add_product(rows_from(left.values, queries.start), transposed, queries.length(), left.width(),
              keys.length(), products.values.data());
  return products;
}

WeightedSums::WeightedSums(Range rows, Index width)
    : rows_(rows),
      width_(width),
      counts_(rows.length()),
      sums_(rows.length() * width),
      peaks_(sums_),
      squares_(sums_),
      doubt_squares_(sums_),
      shared_doubt_squares_(sums_) {}

void WeightedSums::add_over_keys(const Weights& weights, const Head& x) { add(weights, true, x); }

void WeightedSums::add_over_queries(const Weights& weights, const Head& x) {
  add(weights, false, x);
}

void WeightedSums::add(const Weights& weights, bool over_keys, const Head& x) {
  const Range queries = weights.values.queries;
  const Range keys = weights.values.keys;
  const Range rows = over_keys ? queries : keys;
  const Range terms = over_keys ? keys : queries;
  const auto matrix_of = [&](const Band& band) {
    const double* data = band.values.data();
    return over_keys ? Strided{data, keys.length()} : Strided{data, 1, keys.length()};
  };
  Band squares = weights.values;
  for (double& weight : squares.values) weight *= weight;
  for (Index query = queries.start; query < queries.stop; ++query) {
    const std::span<const double> doubts = weights.doubt_squares.row(query);
    for (Index j = 0; j < keys.length(); ++j)
      counts_[(over_keys ? query : keys.start + j) - rows_.start] += doubts[j] == 0 ? 0 : 1;
  }

  // In squares that stay in the cache. The running sums are looked at after each.
  constexpr Index side = 64;
  for (Index row = 0; row < rows.length(); row += side) {
    const Index height = std::min(side, rows.length() - row);
    const Index first = (rows.start + row - rows_.start) * width_;
    for (Index term = 0; term < terms.length(); term += side) {
      const auto add_to = [&](std::vector<double>& sums, const Band& band, const Array& factors) {
        add_product(matrix_of(band).from(row, term), rows_from(factors, terms.start + term), height,
                    std::min(side, terms.length() - term), width_, &sums[first]);
      };
      add_to(sums_, weights.values, x.values);
      add_to(squares_, squares, x.squares);
      add_to(doubt_squares_, weights.doubt_squares, x.squares);
      for (Index i = first; i < first + height * width_; ++i)
        peaks_[i] = std::max(peaks_[i], std::abs(sums_[i]));
    }
  }
}

void WeightedSums::add_shared_doubts(const std::vector<double>& doubts, const Band& shares,
                                     const Head& x) {
  const Index rows = shares.queries.length();
  const Index keys = shares.keys.length();
  std::vector<double> means(rows * width_);
  add_product({shares.values.data(), keys}, rows_from(x.values, shares.keys.start), rows, keys,
              width_, means.data());
  const Index first = (shares.queries.start - rows_.start) * width_;
  for (Index i = 0; i < std::ssize(means); ++i)
    shared_doubt_squares_[first + i] += std::pow(doubts[i / width_] * means[i], 2);
}

// The weights' errors may all lean one way, as those of a row's normaliser do. So they are taken to
// cancel only as far as the terms themselves do.
Number WeightedSums::at(Index row, Index column, const Adding& adding) const {
  const Precision& precision = Computing::precision();
  const Index i = (row - rows_.start) * width_ + column;
  const double count = counts_[row - rows_.start];
  Number sum(sums_[i]);
  if (count == 0 || precision.arithmetic == 0) return sum;
  const double underflow = count * DBL_MIN;  // what the squares may have lost
  const double norm = std::sqrt(squares_[i] + underflow);
  const double one_sided = std::max(1.0, std::abs(sum.value) / norm);
  const double doubt = std::hypot(one_sided * std::sqrt(doubt_squares_[i] + underflow),
                                  std::sqrt(shared_doubt_squares_[i]));
  sum.rounding = error_of_sum(peaks_[i], norm, count, DataPattern::signed_noise);
  if (adding.is_regular) sum.rounding.error += std::min(count, longest_block) * peaks_[i] / 4;
  sum.may_overflow = !(most_doubts * doubt < precision.largest);
  if (!precision.stores_intermediates()) {
    sum.rounding.error += most_doubts * doubt / precision.arithmetic;
    return sum;
  }
  const double parts = std::min(adding.parts, count);
  sum.stored = stores_of_parts({.sum = peaks_[i],
                                .norm = norm,
                                .magnitude = std::sqrt(count) * norm,
                                .pattern = DataPattern::signed_noise},
                               parts);
  sum.stored.own +=
      {most_doubts * doubt / precision.storage, std::pow(doubt / precision.storage, 2)};
  // Each part may be stored before it is scaled, too.
  sum.stored.own += Stores::one(std::abs(sum.value) + std::sqrt(parts) * precision.least_normal);
  return sum;
}

}  // namespace distop::reference
