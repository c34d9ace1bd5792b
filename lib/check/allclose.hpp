#pragma once

#include "check/placed.hpp"
#include "check/verdict.hpp"

namespace distop {

// Decides whether one element is right.
class Closeness {
 public:
  Closeness(DType dtype, const Tolerance& stated);

  double tolerance(double want, double bound) const {
    return stated_ ? atol_ + rtol_ * std::abs(want) : bound;
  }
  bool accepts(double got, double want, double bound) const {
    return got == want ||
           (std::abs(got - want) <= tolerance(want, bound) && std::isfinite(got - want)) ||
           accepts_special(got, want, bound);
  }

 private:
  bool accepts_special(double got, double want, double bound) const;

  DType dtype_;
  bool stated_;
  double atol_;
  double rtol_;
};

// Compares element by element, and keeps what a report says about the differences.
class Comparison {
 public:
  Comparison(const Placed& placed, const Closeness& closeness)
      : placed_(&placed), closeness_(closeness) {}

  // `bounds` may be null, for data that must be equal.
  void add_run(Index position, Index in_block, Index in_whole, Index count, const double* got,
               const double* want, const double* bounds);
  void add_block(const Combined& block, const reference::Estimate& want);
  Check& check() { return check_; }

 private:
  void record(Mismatch mismatch);

  const Placed* placed_;
  Closeness closeness_;
  Check check_;
  Index sample_step_ = 1;
  bool may_not_be_finite_ = false;
};

// Joins what two processes found in their own blocks.
void merge_into(Check& check, const Check& other);

}  // namespace distop
