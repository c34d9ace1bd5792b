#pragma once

#include <functional>

#include "reference/multilinear.hpp"

namespace distop::reference {

// Any stretch of one result of an op whose terms have a single factor, computed from just the
// elements that it needs. So no whole tensor has to exist anywhere.
class Stretches {
 public:
  // Makes `count` elements of an input, or with -1 of dy, from the row-major offset `first` on.
  using Fetch = std::function<void(int tensor, Index first, Index count, double* values)>;

  // `result` is an input, for its gradient, or -1 for y.
  Stretches(const Multilinear::Definition& definition, int result, Fetch fetch,
            const Precision& precision);

  void evaluate(Range range);
  const std::vector<double>& values() const { return values_; }
  const std::vector<double>& bounds() const { return bounds_; }
  bool has_terms(Index i) const { return counts_[i] > 0; }

 private:
  struct Level {
    const Axis* axis;
    Range own;   // what it can add to the result's offset
    Range rest;  // and what the later levels can
  };
  struct Walk {
    int tensor;
    std::vector<Level> levels;
  };

  void add(const Walk& walk, std::size_t level, Offsets base, double weight);
  void add_run(int tensor, const Offsets& at, const Run& run, Index count, double weight);

  int role_;  // of the result within Offsets; the factor has the other of 0 and 1
  double constant_;
  Fetch fetch_;
  Precision precision_;
  Texture texture_ = Texture::regular;
  bool only_moves_ = true;
  std::vector<Walk> walks_;
  Range range_;
  std::vector<double> values_;
  std::vector<double> bounds_;  // the sum of the terms' squares, until they are all in
  std::vector<double> counts_;
  std::vector<double> fetched_;
};

}  // namespace distop::reference
