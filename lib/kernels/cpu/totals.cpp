#include "kernels/cpu/totals.hpp"

#include "core/vectorized.hpp"
#include "kernels/accumulator.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/pieces.hpp"
#include "kernels/formula_math.hpp"

namespace distop::cpu {
namespace {

// Where the totals of a piece lie. Its rows share theirs if `step` is 0.
struct Targets {
  double* values;
  double* weights;
  Index step;
};

// Halves the lanes until one is left. Their number is fixed, so that every instruction set gives
// the same bits.
template <typename T, std::size_t Count, typename Combine>
[[gnu::always_inline]] inline T folded(const std::array<T, Count>& lanes, Combine combine) {
  if constexpr (Count == 1) {
    return lanes[0];
  } else {
    std::array<T, Count / 2> half;
    for (std::size_t i = 0; i < half.size(); ++i) half[i] = combine(lanes[i], lanes[i + Count / 2]);
    return folded(half, combine);
  }
}

// Of `term(element)` for the whole vectors that hold `count`. It fetches the next piece meanwhile.
template <typename Sum, typename T, typename Term>
[[gnu::always_inline]] inline Sum sum_of(const T* elements, Index count, Term term) {
  std::array<Sum, vector_length> sums{};
  for (Index first = 0; first < count; first += vector_length) {
    __builtin_prefetch(elements + first + piece_size);
#pragma omp simd
    for (Index lane = 0; lane < vector_length; ++lane) sums[lane] += term(elements[first + lane]);
  }
  return folded(sums, std::plus());
}

// A function of its own, so that few registers are saved around each call of the library.
template <typename T>
DISTOP_VECTORIZED [[gnu::flatten]] T sum_of_powers(const T* terms, Index count, T largest) {
  return sum_of<T>(terms, count, [=](T x) { return formula::exp_or_zero(x - largest); });
}

// With a sign of -1, the least. A NaN beats all others.
template <typename T>
[[gnu::always_inline]] inline T extreme_of(const T* terms, Index count, T sign) {
  const auto larger = [](T a, T b) { return a > b ? a : b; };
  std::array<T, vector_length> largest;
  std::array<T, vector_length> nans{};
  largest.fill(-HUGE_VALF);
  for (Index first = 0; first < count; first += vector_length) {
#pragma omp simd
    for (Index lane = 0; lane < vector_length; ++lane) {
      const T term = sign * terms[first + lane];
      largest[lane] = larger(term, largest[lane]);
      nans[lane] = std::isnan(term) ? term : nans[lane];
    }
  }
  return std::isnan(folded(nans, std::plus())) ? T{NAN} : sign * folded(largest, larger);
}

// Each row goes into one total.
template <typename T>
DISTOP_VECTORIZED [[gnu::flatten]] void include_rows(Reduce reduce, const Terms<T>& terms,
                                                     Targets totals) {
  for (Index row = 0; row < terms.rows; ++row) {
    const T* own = terms.values[row];
    const Index at = row * totals.step;
    if (reduce == Reduce::sum) {
      totals.values[at] += sum_of<double>(own, terms.columns, std::identity());
      continue;
    }
    const T extreme = extreme_of<T>(own, terms.columns, reduce == Reduce::min ? -1 : 1);
    Accumulator part{extreme, 1};
    Accumulator total{totals.values[at], 0};
    if (reduce == Reduce::logsumexp) {
      total.weight = totals.weights[at];
      if (std::isfinite(extreme)) {
        part.weight = sum_of_powers(own, terms.columns, extreme);
      }
    }
    total.include(reduce, part);
    totals.values[at] = total.value;
    if (reduce == Reduce::logsumexp) totals.weights[at] = total.weight;
  }
}

// Each term goes into a total of its own.
template <typename T>
DISTOP_VECTORIZED [[gnu::flatten]] void include_each(Reduce reduce, const Terms<T>& terms,
                                                     Targets totals) {
  const Index count = terms.columns;
  const double sign = reduce == Reduce::min ? -1 : 1;
  Index row = 0;
  // Four rows at a time spare the totals most of their loads and stores.
  for (; reduce == Reduce::sum && totals.step == 0 && row + 4 <= terms.rows; row += 4) {
    double* __restrict values = totals.values;
    const auto at = [rows = terms.values, row](Index n, Index i) -> double {
      return rows[row + n][i];
    };
    for (Index i = 0; i < count; ++i) values[i] += (at(0, i) + at(1, i)) + (at(2, i) + at(3, i));
  }
  for (; row < terms.rows; ++row) {
    const T* __restrict own = terms.values[row];
    double* __restrict values = totals.values + row * totals.step;
    if (reduce == Reduce::sum) {
      for (Index i = 0; i < count; ++i) values[i] += own[i];
      continue;
    }
    if (reduce == Reduce::logsumexp) {
      alignas(64) std::array<T, piece_size> ratios;
      // Equal infinities are no distance apart.
      for (Index i = 0; i < count; ++i)
        ratios[i] = own[i] == values[i] ? 0 : -std::fabs(own[i] - static_cast<T>(values[i]));
      std::fill(ratios.begin() + count, ratios.begin() + in_whole_vectors(count), 0);
      for (Index i = 0; i < in_whole_vectors(count); ++i)
        ratios[i] = formula::exp_or_zero(ratios[i]);
      double* __restrict weights = totals.weights + row * totals.step;
      for (Index i = 0; i < count; ++i)
        weights[i] = own[i] > values[i] ? weights[i] * ratios[i] + 1 : weights[i] + ratios[i];
    }
    for (Index i = 0; i < count; ++i)
      values[i] = std::isnan(own[i]) || sign * own[i] > sign * values[i] ? own[i] : values[i];
  }
}

}  // namespace

Totals::Totals(const MapCall& call)
    : reduce_(call.reduce),
      shape_(call.result_shape()),
      values_(volume(shape_), neutral_of(reduce_)),
      weights_(reduce_ == Reduce::logsumexp ? values_.size() : 0) {}

void Totals::include(const MapCall& part) {
  const Dims strides = View::dense(nullptr, DType::float64, shape_).stretched(part.shape()).strides;
  const auto include_terms = [&](const auto& terms, const Piece& piece) {
    const Index first = dot(piece.first, strides);
    const Targets totals{.values = &values_[first],
                         .weights = weights_.empty() ? nullptr : &weights_[first],
                         .step = strides[strides.size() - 2]};
    if (part.reduces(strides.size() - 1)) return include_rows(reduce_, terms, totals);
    include_each(reduce_, terms, totals);
  };
  PieceFormula<double> wide(part);
  const auto include_wide = [&](const Piece& piece) { include_terms(wide.terms_of(piece), piece); };
  if (!part.in_float32) return for_each_piece(part, include_wide);
  PieceFormula<float> narrow(part);
  for_each_piece(part, [&](const Piece& piece) {
    const Terms<float> terms = narrow.terms_of(piece);
    if (!terms.are_sound) return include_wide(piece);
    include_terms(terms, piece);
  });
}

void Totals::include(const Totals& other) {
  if (reduce_ == Reduce::sum) {
    std::ranges::transform(values_, other.values_, values_.begin(), std::plus());
    return;
  }
  const bool weighs = !weights_.empty();
  for (std::size_t i = 0; i < values_.size(); ++i) {
    Accumulator total{values_[i], weighs ? weights_[i] : 0};
    total.include(reduce_, {other.values_[i], weighs ? other.weights_[i] : 0});
    values_[i] = total.value;
    if (weighs) weights_[i] = total.weight;
  }
}

void Totals::store(const MapCall& call) && {
  for (std::size_t i = 0; i < weights_.size(); ++i)
    values_[i] = Accumulator{values_[i], weights_[i]}.result(reduce_);
  if (call.factor != 1) {
    for (double& value : values_) value *= call.factor;
  }
  View result = call.views[0];
  result.shape = shape_;
  copy(View::dense(values_.data(), DType::float64, shape_), result, /*adds=*/false);
}

}  // namespace distop::cpu
