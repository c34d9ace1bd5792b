#pragma once

#include "reference/engine/number.hpp"

// Sums and extremes of Numbers that come in parts. Both are plain data, to travel between
// processes.
namespace distop::reference {

class RunningSum {
 public:
  void add(const Numbers& terms);
  void merge(const RunningSum& other);
  // As ranks may form it, in parts.
  Number total() const;

 private:
  Number sum_;
  double count_ = 0;
  double largest_ = 0;
  double squares_ = 0;  // of the terms over the largest
  double error_squares_ = 0;
  PatternSampler sampler_;
};

// The largest element, or with a sign of -1 the smallest. Ties share the derivative.
class Extreme {
 public:
  void add(const Numbers& row, double sign);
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
