#pragma once

#include "reference/engine/number.hpp"
#include "reference/engine/reference_op.hpp"

// Each of attention's results is a sum of weights times the rows of an operand. There are too many
// weights for each to be a Number, so one has only its *doubt*: the root of the sum of the squares
// of the most that each rounding on its way can move it, as in storage_error.hpp.
namespace distop::reference {

// One head of an operand: [tokens, width].
struct Head {
  explicit Head(Array read);

  Index width() const { return values.shape[1]; }
  // A token that occurs m times errs alike m times, which makes the squares of its errors count m
  // times. It occurs again where it has the same row here and in `other`.
  void count_repeats(const Head& other);

  Array values;
  std::vector<double> norms;  // these two by token
  std::vector<double> repeats;
  Array squares;  // times the repeats
};

// A few queries, each with a row of numbers for the keys that any of them may see.
struct Band {
  Band(Range own_queries, Range own_keys)
      : queries(own_queries), keys(own_keys), values(queries.length() * keys.length()) {}

  std::span<double> row(Index query) {
    return std::span(values).subspan((query - queries.start) * keys.length(), keys.length());
  }
  std::span<const double> row(Index query) const {
    return std::span(values).subspan((query - queries.start) * keys.length(), keys.length());
  }

  Range queries;
  Range keys;
  std::vector<double> values;
};

// The dot product of each query's row in `left` with each key's row in `right`.
Band dot_products(const Head& left, const Head& right, Range queries, Range keys);

// 0 where a query does not see a key.
struct Weights {
  Band values;
  Band doubt_squares;
};

// How a program may form the sums.
struct Adding {
  double parts = 1;  // that it may store before it adds them
  bool is_regular = false;
};

// For some rows of a result.
class WeightedSums {
 public:
  WeightedSums(Range rows, Index width);

  // To each query's row: the keys' rows of x, times their weights.
  void add_over_keys(const Weights& weights, const Head& x);
  // To each key's row: the queries' rows of x, times their weights.
  void add_over_queries(const Weights& weights, const Head& x);
  // For an error that moves all of a query's weights together: by its doubt, times `shares`.
  void add_shared_doubts(const std::vector<double>& doubts, const Band& shares, const Head& x);

  Number at(Index row, Index column, const Adding& adding) const;

 private:
  void add(const Weights& weights, bool over_keys, const Head& x);

  Range rows_;
  Index width_;
  std::vector<double> counts_;  // of terms, by row
  std::vector<double> sums_;
  std::vector<double> peaks_;    // the largest size that the running sum has had
  std::vector<double> squares_;  // of the terms
  std::vector<double> doubt_squares_;
  std::vector<double> shared_doubt_squares_;
};

// How many doubts one element may be off.
constexpr double most_doubts = 4.5;

}  // namespace distop::reference
