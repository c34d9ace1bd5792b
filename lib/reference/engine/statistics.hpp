#pragma once

#include "reference/engine/number_row.hpp"

// Sums and extremes of Numbers that come in parts. Both are plain data, to travel between
// processes.
namespace distop::reference {

// The stores that the terms of a sum bring with them.
class TermStores {
 public:
  void add(const Number& term);
  void merge(const TermStores& other);
  double magnitude() const { return magnitude_; }
  double lean() const { return lean_; }
  // What is left of them in the sum.
  Stores in_sum(double sum, DataPattern pattern) const;

 private:
  struct Totals {
    Stores stores;
    double roots = 0;

    void add(const Totals& other) {
      stores += other.stores;
      roots += other.roots;
    }
    Stores with_lasting(double share) const;
  };

  Totals own_;
  Totals shared_;
  double magnitude_ = 0;
  double lean_ = 0;
  double lean_sizes_ = 0;
};

class RunningSum {
 public:
  void add(const Numbers& terms);
  void add_row(const NumberRow& terms);
  void merge(const RunningSum& other);
  // As so many ranks may form it, each in so many passes.
  Number total(double ranks, double passes = 1) const;

 private:
  Number sum_;
  double count_ = 0;
  double largest_ = 0;
  double squares_ = 0;  // of the terms over the largest
  double error_squares_ = 0;
  PatternSampler sampler_;
  TermStores stores_;
};

// The largest element, or with a sign of -1 the smallest. Ties share the derivative.
class Extreme {
 public:
  void add(const Number& x, double sign);
  void add_row(const NumberRow& row, double sign);
  void merge(const Extreme& other);

  Number value(double sign) const;
  // What an element of the row gets of the result's gradient.
  Number gradient(const Number& x, double sign, const Number& dy) const;

 private:
  double best_ = -HUGE_VAL;  // times the sign
  double ties_ = 0;
  double slopes_ = 0;
  double slope_sizes_ = 0;
};

}  // namespace distop::reference
