#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/loops.hpp"
#include "kernels/cpu/vector_math.hpp"

namespace distop::cpu {
namespace {

template <typename T>
T* row_of(const View& matrix, Index row) {
  return matrix.as<T>() + row * matrix.strides[0];
}

template <typename T>
void zero_outside(Range seen, T* row, Index length) {
  std::fill(row, row + seen.start, T{0});
  std::fill(row + seen.stop, row + length, T{0});
}

template <typename T>
DISTOP_VECTORIZED void weigh_rows(const WeightsCall& call, Range rows) {
  for (Index row = rows.start; row < rows.stop; ++row) {
    const Range seen = call.columns_seen_by(row);
    T* scores = row_of<T>(call.scores, row);
    const T old_top = *row_of<T>(call.top, row);
    T top = old_top;
#pragma omp simd reduction(max : top)
    for (Index j = seen.start; j < seen.stop; ++j) top = scores[j] > top ? scores[j] : top;
    const T shift = WeightsCall::shift_of(top);
    for (Index j = seen.start; j < seen.stop; ++j) scores[j] = std::exp(scores[j] - shift);
    zero_outside(seen, scores, call.scores.shape[1]);

    std::array<T, lanes> sums{};
    in_lanes(seen.length(), [&](Index j, Index lane) { sums[lane] += scores[seen.start + j]; });
    for (Index half = lanes / 2; half > 0; half /= 2) {
      for (Index lane = 0; lane < half; ++lane) sums[lane] += sums[lane + half];
    }
    const T decay = WeightsCall::decay_of(old_top, top);
    T& total = *row_of<T>(call.total, row);
    total = total * decay + sums[0];
    *row_of<T>(call.top, row) = top;
    if (decay == 1) continue;
    T* y = row_of<T>(call.y, row);
    for (Index d = 0; d < call.y.shape[1]; ++d) y[d] *= decay;
  }
}

template <typename T>
DISTOP_VECTORIZED void weigh_rows_backward(const WeightsCall& call, Range rows) {
  for (Index row = rows.start; row < rows.stop; ++row) {
    const Range seen = call.columns_seen_by(row);
    T* __restrict scores = row_of<T>(call.scores, row);
    T* __restrict dscores = row_of<T>(call.dscores, row);
    const T shift = WeightsCall::shift_of(*row_of<T>(call.top, row));
    const T share = 1 / *row_of<T>(call.total, row);
    const T dot = *row_of<T>(call.dots, row);
    for (Index j = seen.start; j < seen.stop; ++j) {
      scores[j] = std::exp(scores[j] - shift) * share;
      dscores[j] = scores[j] * (dscores[j] - dot);
    }
    zero_outside(seen, scores, call.scores.shape[1]);
    zero_outside(seen, dscores, call.scores.shape[1]);
  }
}

}  // namespace

void weigh(const WeightsCall& call) {
  with_float(call.scores.dtype, [&]<typename T>(T) {
    in_parallel(call.scores.shape[0], call.scores.size(),
                [&](Range rows) { weigh_rows<T>(call, rows); });
  });
}

void weigh_backward(const WeightsCall& call) {
  with_float(call.scores.dtype, [&]<typename T>(T) {
    in_parallel(call.scores.shape[0], call.scores.size(),
                [&](Range rows) { weigh_rows_backward<T>(call, rows); });
  });
}

}  // namespace distop::cpu
