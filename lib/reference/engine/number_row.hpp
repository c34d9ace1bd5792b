#pragma once

#include <memory>
#include <span>

#include "reference/engine/number.hpp"

namespace distop::reference {

// Some elements of an array: runs of `length`, one from each of `starts`.
struct Places {
  std::vector<Index> starts;
  Index length = 1;
  Index stride = 1;  // within a run; 0 repeats its element

  // Those of a box of this shape, in row-major order.
  static Places of(const Dims& shape, const Dims& strides);
  Index size() const { return std::ssize(starts) * length; }
  Index operator[](Index i) const { return starts[i / length] + i % length * stride; }
};

// Numbers with arithmetic on all at once, which gives what it does on each alone.
//
// For distop's own results a Number has only four parts that matter. A row then keeps each part in
// an array of its own, a *plane*, and its loops vectorise. Any other row keeps whole Numbers.
class NumberRow {
 public:
  enum Part { values, errors, slopes, slope_errors, parts };

  NumberRow() = default;
  NumberRow(Numbers numbers);  // NOLINT(google-explicit-constructor): a formula may give either
  static NumberRow zeros(Index size);
  // Numbers with no error, taken from `at` in two arrays. `directions` may be null.
  static NumberRow exact(const double* data, const double* directions, const Places& at,
                         bool varies_in_row);
  // With this many of the parts, which are still to be written. The others are zero.
  static NumberRow in_planes(Index size, int count);

  Index size() const { return size_; }
  double value(Index i) const { return is_whole() ? whole_[i].value : planes_[i]; }
  Number operator[](Index i) const;
  Numbers numbers() const;

  bool is_whole() const { return count_ == 0; }
  const Numbers& whole() const { return whole_; }
  // Null for one that is all zeros.
  const double* plane(Part part) const {
    return part < count_ ? planes_.get() + part * size_ : nullptr;
  }
  double* plane(Part part) { return part < count_ ? planes_.get() + part * size_ : nullptr; }

  // `first` is added to the places.
  NumberRow gathered(Index first, const Places& at) const;
  // Takes as many of `from` as there are places, starting at its element `skipped`.
  void scatter(Index first, const Places& at, const NumberRow& from, Index skipped = 0);
  void add_error(double roundings);

  // Calls `change(i, number)` for each.
  template <typename Change>
  void amend(Change change) {
    Numbers all = is_whole() ? std::move(whole_) : numbers();
    for (Index i = 0; i < size_; ++i) change(i, all[i]);
    *this = std::move(all);
  }
  // For what only another program may do.
  template <typename Change>
  void amend_if_foreign(Change change) {
    if (Computing::precision().foreign) amend(change);
  }

 private:
  // Copies share their planes until one is written.
  void own_planes(int count);

  Index size_ = 0;
  int count_ = 0;                     // of planes; 0 for whole Numbers
  std::shared_ptr<double[]> planes_;  // NOLINT(*-avoid-c-arrays)
  Numbers whole_;
};

// An operand of arithmetic on rows: a row, or one Number for all of its elements.
class RowOrNumber {
 public:
  // NOLINTBEGIN(google-explicit-constructor): they take part in formulas
  RowOrNumber(const NumberRow& row) : row_(&row) {}
  RowOrNumber(const Number& number) : number_(number) {}
  RowOrNumber(double constant) : number_(constant) {}
  // NOLINTEND(google-explicit-constructor)

  const NumberRow* row() const { return row_; }
  Number operator[](Index i) const { return row_ == nullptr ? number_ : (*row_)[i]; }

 private:
  const NumberRow* row_ = nullptr;
  Number number_;
};

// Whether planes hold all that matters of it.
bool fits_planes(const Number& number);

// At least one of the two is a row.
NumberRow operator+(const RowOrNumber& a, const RowOrNumber& b);
NumberRow operator-(const RowOrNumber& a, const RowOrNumber& b);
NumberRow operator*(const RowOrNumber& a, const RowOrNumber& b);
NumberRow operator/(const RowOrNumber& a, const RowOrNumber& b);
NumberRow operator-(const NumberRow& x);

NumberRow exp(const NumberRow& x);
NumberRow log(const NumberRow& x);
NumberRow log1p(const NumberRow& x);
NumberRow sqrt(const NumberRow& x);
NumberRow tanh(const NumberRow& x);
NumberRow erf(const NumberRow& x);
NumberRow sigmoid(const NumberRow& x);

using Mask = std::vector<std::uint8_t>;

// Where `holds(i)`, for each i below `count`.
template <typename Holds>
Mask mask_of(Index count, Holds holds) {
  Mask mask(count);
  for (Index i = 0; i < count; ++i) mask[i] = holds(i) ? 1 : 0;
  return mask;
}
// a where the mask holds, and b elsewhere.
NumberRow choose(const Mask& mask, const RowOrNumber& a, const RowOrNumber& b);

}  // namespace distop::reference
