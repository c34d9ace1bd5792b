#include "reference/engine/number_row.hpp"

#include <algorithm>

namespace distop::reference {
namespace {

// Calls `visit(place, i)` for the ith of the places.
template <typename Visit>
void for_each_place(const Places& at, Visit visit) {
  Index i = 0;
  for (const Index start : at.starts) {
    if (at.stride == 1) {
      for (Index j = 0; j < at.length; ++j) visit(start + j, i + j);
    } else {
      for (Index j = 0; j < at.length; ++j) visit(start + j * at.stride, i + j);
    }
    i += at.length;
  }
}

template <typename T>
void gather(const T* __restrict from, const Places& at, T* __restrict to) {
  for_each_place(at, [=](Index place, Index i) { to[i] = from[place]; });
}

}  // namespace

Places Places::of(const Dims& shape, const Dims& strides) {
  Places places;
  int outer = shape.size();
  for (; outer > 0; --outer) {
    const int d = outer - 1;
    if (shape[d] == 1) continue;
    if (places.length == 1) places.stride = strides[d];
    if (strides[d] != places.stride * places.length) break;
    places.length *= shape[d];
  }
  for_each_index(shape.slice(0, outer),
                 [&](const Dims& index) { places.starts.push_back(dot(index, strides)); });
  return places;
}

bool fits_planes(const Number& number) {
  return !Computing::precision().foreign && number.rounding.spread == 0 && !number.may_overflow;
}

NumberRow::NumberRow(Numbers numbers) : size_(std::ssize(numbers)) {
  if (Computing::precision().foreign || !std::ranges::all_of(numbers, fits_planes)) {
    whole_ = std::move(numbers);
    return;
  }
  const auto has_slope = [](const Number& x) { return x.slope != 0 || x.slope_error != 0; };
  *this = in_planes(size_, std::ranges::any_of(numbers, has_slope) ? parts : slopes);
  for (Index i = 0; i < size_; ++i) {
    plane(values)[i] = numbers[i].value;
    plane(errors)[i] = numbers[i].rounding.error;
    if (count_ < parts) continue;
    plane(slopes)[i] = numbers[i].slope;
    plane(slope_errors)[i] = numbers[i].slope_error;
  }
}

NumberRow NumberRow::in_planes(Index size, int count) {
  NumberRow row;
  row.size_ = size;
  row.count_ = count;
  row.planes_ = std::make_shared_for_overwrite<double[]>(size * count);  // NOLINT(*-avoid-c-arrays)
  return row;
}

NumberRow NumberRow::zeros(Index size) {
  if (Computing::precision().foreign) return Numbers(size);
  NumberRow row = in_planes(size, 1);
  std::fill_n(row.plane(values), size, 0);
  return row;
}

NumberRow NumberRow::exact(const double* data, const double* directions, const Places& at,
                           bool varies_in_row) {
  if (Computing::precision().foreign) {
    Numbers numbers(at.size());
    for_each_place(at, [&](Index place, Index i) {
      numbers[i] = Number(data[place], directions == nullptr ? 0 : directions[place]);
      numbers[i].varies_in_row = varies_in_row;
    });
    return numbers;
  }
  NumberRow row = in_planes(at.size(), directions == nullptr ? 1 : slope_errors);
  gather(data, at, row.plane(values));
  if (directions == nullptr) return row;
  std::fill_n(row.plane(errors), row.size_, 0);
  gather(directions, at, row.plane(slopes));
  return row;
}

Number NumberRow::operator[](Index i) const {
  if (is_whole()) return whole_[i];
  const auto part_of = [&](Part part) { return part < count_ ? plane(part)[i] : 0; };
  Number number(part_of(values), part_of(slopes));
  number.rounding.error = part_of(errors);
  number.slope_error = part_of(slope_errors);
  return number;
}

Numbers NumberRow::numbers() const {
  Numbers all;
  all.reserve(size_);
  for (Index i = 0; i < size_; ++i) all.push_back((*this)[i]);
  return all;
}

void NumberRow::own_planes(int count) {
  if (planes_.use_count() == 1 && count <= count_) return;
  NumberRow own = in_planes(size_, std::max(count, count_));
  double* rest = std::copy_n(planes_.get(), size_ * count_, own.planes_.get());
  std::fill_n(rest, size_ * (own.count_ - count_), 0);
  *this = std::move(own);
}

NumberRow NumberRow::gathered(Index first, const Places& at) const {
  if (is_whole()) {
    Numbers numbers(at.size());
    gather(whole_.data() + first, at, numbers.data());
    return numbers;
  }
  NumberRow row = in_planes(at.size(), count_);
  for (int part = 0; part < count_; ++part)
    gather(plane(static_cast<Part>(part)) + first, at, row.plane(static_cast<Part>(part)));
  return row;
}

void NumberRow::scatter(Index first, const Places& at, const NumberRow& from, Index skipped) {
  if (from.is_whole() && !is_whole()) {
    whole_ = numbers();
    planes_.reset();
    count_ = 0;
  }
  if (is_whole()) {
    for_each_place(at, [&](Index place, Index i) { whole_[first + place] = from[skipped + i]; });
    return;
  }
  own_planes(from.count_);
  for (int part = 0; part < count_; ++part) {
    double* __restrict to = plane(static_cast<Part>(part)) + first;
    const double* __restrict source = from.plane(static_cast<Part>(part));
    if (source == nullptr) {
      for_each_place(at, [=](Index place, Index) { to[place] = 0; });
    } else {
      for_each_place(at, [=](Index place, Index i) { to[place] = source[skipped + i]; });
    }
  }
}

void NumberRow::add_error(double roundings) {
  if (is_whole()) {
    for (Number& number : whole_) number.rounding.error += roundings;
    return;
  }
  own_planes(slopes);
  for (double& error : std::span(plane(errors), size_)) error += roundings;
}

}  // namespace distop::reference
