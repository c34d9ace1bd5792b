#pragma once

#include "reference/engine/rounding.hpp"

// What another program may lose by storing values in 16 bits on the way to a result.
//
// Its kernels add in float32, which rounding.hpp covers. But it may store the result of each
// operation, each rank's part of a sum, and each running sum of an all-reduce. A store moves a
// number v by at most u |v|, and about evenly within that range. So several stores rarely do their
// worst together, and the root of the sum of the squares of their limits (their *root*) is about
// twice the standard deviation of their total.
//
// An element's *own* stores are independent of other elements', and cancel in a sum or over a
// tensor. *Shared* ones do not: those of a row's statistic or of a constant, or those of the
// running sums of nearly equal parts, which round the same way in every element.
namespace distop::reference {

// In units of the dtype's roundoff.
struct Stores {
  double worst = 0;
  double squares = 0;

  static Stores one(double limit) { return {limit, limit * limit}; }
  double root() const { return std::sqrt(squares); }
  double within(double roots) const { return std::min(worst, roots * root()); }
  Stores times(double factor) const {
    if (factor == 0 || worst == 0) return {};
    return {std::abs(factor) * worst, factor * factor * squares};
  }
  Stores& operator+=(const Stores& other) {
    worst += other.worst;
    squares += other.squares;
    return *this;
  }
};

struct StorageError {
  Stores own;
  Stores shared;

  // How far one element may be off. The sizes of a sum's parts are themselves random, which gives
  // its own error long tails.
  double limit() const { return own.within(4.5) + shared.within(3); }
};

// An element's error as a test of a whole tensor sees it, apart from the last rounding.
struct Noise {
  double random = 0;  // the standard deviation of what is independent of other elements
  double alike = 0;   // a bound on what may be the same in all
};

// This share of the root of own stores does not cancel: 16 bits hold few distinct values, and what
// is added to a much larger number is lost in every element.
constexpr double lasting_share = 1.0 / 3;

// `unit` is the dtype's roundoff, and `other` bounds all errors but those of stores.
inline Noise noise_of(double value, const StorageError& error, double unit, double other) {
  const double own = unit * error.own.root();
  // Where little is left of the terms, a rounding is no longer small against what varies.
  const bool has_cancelled = 8 * own > std::abs(value);
  const double lasting = own * (has_cancelled ? 2 * lasting_share : lasting_share);
  return {.random = own / 2, .alike = unit * error.shared.within(2) + lasting + other};
}

// Some libraries add to a stored sum in passes, such as one for each tap of a window. More passes
// than this lose too much to be sound.
constexpr double most_passes = 64;

struct Addends {
  double sum;
  double norm;
  double magnitude;  // the sum of their sizes, or more
  DataPattern pattern;
};

// Of a sum in `parts` parts, which are stored and then added in the dtype in any order. The last
// addition is the caller's to count.
//
// The parts' squares add up to about norm^2 + sum^2 / parts. A ring is the worst order: its running
// sums have on average half of the terms. If those have one sign, the parts are nearly equal, and
// every addition may round the same way.
inline StorageError stores_of_parts(const Addends& addends, double parts) {
  if (parts <= 1) return {};
  const auto [sum, norm, magnitude, pattern] = addends;
  const bool has_signs = pattern == DataPattern::signed_noise;
  const double spread =
      has_signs ? std::min(magnitude, std::abs(sum) + most_deviations * norm) : magnitude;
  const double one_sided = has_signs ? std::max(std::abs(sum) - 4 * norm, 0.0) : magnitude;
  const double running_sums = std::min(parts - 1, parts / 2 + 2);
  const double squares =
      norm * norm + sum * sum / parts + (parts - 2) / 2 * (norm * norm + sum * sum);
  return {.own = {(running_sums + 1) * spread, squares},
          .shared = {running_sums * one_sided, Stores::one(parts / 4 * one_sided).squares}};
}

}  // namespace distop::reference
