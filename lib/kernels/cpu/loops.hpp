#pragma once

#include <omp.h>

#include "core/vectorized.hpp"
#include "kernels/view.hpp"

namespace distop::cpu {

// Shares [0, count) among the threads, if `elements` are worth waking them for. `visit` must not
// throw.
template <typename Visit>
void in_parallel(Index count, Index elements, Visit visit) {
  constexpr Index worthwhile = 1 << 16;
  if (count < 2 || elements < worthwhile || omp_get_max_threads() == 1) {
    return visit(Range{0, count});
  }
#pragma omp parallel
  {
    const Index threads = omp_get_num_threads();
    const Index thread = omp_get_thread_num();
    visit(Range{count * thread / threads, count * (thread + 1) / threads});
  }
}

// Visits each index of `shape`, where each stands for `cost` elements of work.
template <typename Visit>
void parallel_for_each(const Dims& shape, Index cost, Visit visit) {
  const Index count = volume(shape);
  in_parallel(count, count * cost, [&](Range range) {
    if (range.empty()) return;
    Dims index = unravel(range.start, shape);
    for (Index i = range.start; i < range.stop; ++i, advance(index, shape)) visit(index);
  });
}

// Visits `elements`, counted in row-major order, as pieces of rows: the first index and the length.
template <typename Visit>
void for_each_row(const Dims& shape, Range elements, Index longest, Visit visit) {
  if (elements.empty()) return;
  const int last = shape.size() - 1;
  Dims index = unravel(elements.start, shape);
  for (Index at = elements.start; at < elements.stop;) {
    const Index length = std::min({shape[last] - index[last], elements.stop - at, longest});
    visit(static_cast<const Dims&>(index), length);
    at += length;
    index[last] += length - 1;
    advance(index, shape);
  }
}

// Calls `visit` with a float or a double, whichever `dtype` is.
template <typename Visit>
void with_float(DType dtype, Visit visit) {
  if (dtype == DType::float64) {
    visit(double{});
  } else {
    visit(float{});
  }
}

}  // namespace distop::cpu
