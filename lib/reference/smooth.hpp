#pragma once

#include "reference/meaning.hpp"
#include "reference/tally.hpp"

namespace distop::reference {

// What a formula may know of a whole row, of which it may see only a part. It must ask for the same
// statistics in the same order whatever the data, since a long row is swept once for each.
class Row {
 public:
  struct Statistic {
    Tally sum;
    Extreme extreme;
  };

  // The first of `known` are complete. With `gathers`, the last takes this part's terms.
  Row(double length, std::span<Statistic> known, bool gathers)
      : length_(length), known_(known), gathers_(gathers) {}

  double length() const { return length_; }
  std::size_t asked() const { return asked_; }
  // Whether this sweep has what it came for, so that the formula may return nothing.
  bool is_swept() const { return gathers_ && asked_ >= known_.size(); }

  // A statistic is never stored in the dtype.
  Number sum(const Numbers& terms);
  Extreme extreme(const Numbers& row, double sign);

 private:
  template <typename Add>
  Statistic next(Add add);

  double length_;
  std::span<Statistic> known_;
  bool gathers_;
  std::size_t asked_ = 0;
};

// An op written out in Numbers, row by row, which gives its derivative and its error bounds.
struct Smooth {
  struct Tensor {
    Dims dims;  // the dimension of x that each of its own follows, or none
    // Whether it, or an input's gradient, is the sum of the formula's values over the dimensions
    // that it lacks. If not, an output that lacks any has one value for each row.
    bool summed = false;
    double divisor = 1;  // of that sum
  };
  // The inputs and dy have one Number for each element of the row, repeated where they lack it.
  using Inputs = std::vector<Numbers>;

  std::optional<Dims> within;  // the dimensions of x that a row spans; none if any row will do
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::function<Numbers(int output, const Inputs& inputs, Row& row)> forward;
  std::function<Numbers(int input, const Inputs& inputs, const Numbers& dy, Row& row)> backward;

  static Tensor like(const Dims& x);
};

std::unique_ptr<Meaning> meaning_of(const Problem& problem, Smooth definition);

// `numbers` as a tile of `result`.
Estimate estimate_of(const Result& result, const Dims& shape, const Numbers& numbers);

// {f(0), f(1), ..., f(count - 1)}
template <typename Function>
Numbers tabulate(std::size_t count, Function f) {
  Numbers numbers(count);
  for (std::size_t i = 0; i < count; ++i) numbers[i] = f(i);
  return numbers;
}

}  // namespace distop::reference
