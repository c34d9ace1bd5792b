#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/launch.hpp"

// Padding, resampling and pooling. Finding an element's taps costs more than reading them, so a
// thread finds them once for a run of planes, such as channels. Neighbouring threads take
// neighbouring elements of a plane.
namespace distop::cuda {
namespace {

constexpr int planes_in_a_run = 8;

struct Planes {
  Dims threads;  // the result's shape, with the planes counted in runs
  int dim = -1;  // none
  Index count = 1;

  // Along the longest of `free`.
  Planes(const Dims& shape, const Dims& free) : threads(shape) {
    for (const Index d : free) {
      if (shape[d] <= count) continue;
      dim = static_cast<int>(d);
      count = shape[d];
    }
    if (dim >= 0) threads[dim] = ceil_div(count, planes_in_a_run);
  }

  DISTOP_SHARED Index gap_in(const View& view) const { return dim < 0 ? 0 : view.strides[dim]; }
  // The thread's index along `d`, which is asked for from the last dimension on. `own` becomes how
  // many planes the thread has.
  DISTOP_SHARED Index next(Digits& digits, int d, int& own) const {
    const Index index = digits.next(threads[d]);
    if (d != dim) return index;
    own = static_cast<int>(std::min(Index{planes_in_a_run}, count - index * planes_in_a_run));
    return index * planes_in_a_run;
  }
};

template <typename Visit>
[[gnu::always_inline]] DISTOP_SHARED inline void for_each_plane(int own, Visit visit) {
  unrolled<planes_in_a_run>([&](int k) {
    if (k < own) visit(k);
  });
}

template <typename T>
using ByPlane = std::array<T, planes_in_a_run>;

template <typename T, typename Stored>
DISTOP_SHARED ByPlane<T> load_planes(const Stored* first, Index gap, int own) {
  ByPlane<Stored> stored{};
  for_each_plane(own, [&](int k) { stored[k] = first[k * gap]; });
  ByPlane<T> values;
  unrolled<planes_in_a_run>([&](int k) { values[k] = convert<T>(stored[k]); });
  return values;
}

template <typename T, typename Stored>
DISTOP_SHARED void store_planes(const ByPlane<T>& values, Stored* first, Index gap, int own) {
  for_each_plane(own, [&](int k) { first[k * gap] = convert<Stored>(values[k]); });
}

Planes planes_beside(const TapsByDim& taps, const Dims& shape) {
  Dims free;
  for (int d = 0; d + 1 < shape.size(); ++d) {
    if (taps[d].first == nullptr) free.push_back(d);
  }
  return {shape, free};
}

template <typename Stored>
struct TakeKernel {
  View from;
  View to;
  TapsByDim taps;
  Planes planes;
  Stored outside;

  DISTOP_SHARED void operator()(Index thread) const {
    Digits digits{thread};
    int own = 1;
    const Stored* source = from.as<Stored>();
    Stored* target = to.as<Stored>();
    bool is_inside = true;
    for (int d = to.shape.size() - 1; d >= 0; --d) {
      const Index index = planes.next(digits, d, own);
      const Index* first = taps[d].first;
      target += index * to.strides[d];
      is_inside = is_inside && (first == nullptr || first[index] < first[index + 1]);
      if (is_inside)
        source += (first == nullptr ? index : taps[d].source[first[index]]) * from.strides[d];
    }
    ByPlane<Stored> values = load_planes<Stored>(source, planes.gap_in(from), is_inside ? own : 0);
    if (!is_inside) unrolled<planes_in_a_run>([&](int k) { values[k] = outside; });
    store_planes(values, target, planes.gap_in(to), own);
  }
};

template <typename Stored, typename Sum>
struct ResampleKernel {
  View from;
  View to;
  TapsByDim taps;
  Planes planes;
  std::array<int, most_resampled_dims> dims;  // those that have taps; -1 for none

  // Calls `visit(offset, weight)` for the taps of the `Level`th of those.
  template <int Level, typename Visit>
  DISTOP_SHARED void for_each_tap(Range own, Visit visit) const {
    const int d = dims[Level];
    for (Index tap = own.start; tap < own.stop; ++tap) {
      visit(d < 0 ? 0 : taps[d].source[tap] * from.strides[d],
            d < 0 ? Sum{1} : static_cast<Sum>(taps[d].weight[tap]));
    }
  }

  DISTOP_SHARED void operator()(Index thread) const {
    Digits digits{thread};
    int own = 1;
    const Stored* source = from.as<Stored>();
    Stored* target = to.as<Stored>();
    Range outer{0, 1};
    Range middle{0, 1};
    Range inner{0, 1};
    for (int d = to.shape.size() - 1; d >= 0; --d) {
      const Index index = planes.next(digits, d, own);
      target += index * to.strides[d];
      if (taps[d].first == nullptr) {
        source += index * from.strides[d];
        continue;
      }
      const Range found{taps[d].first[index], taps[d].first[index + 1]};
      if (d == dims[0]) outer = found;
      if (d == dims[1]) middle = found;
      if (d == dims[2]) inner = found;
    }
    ByPlane<Sum> sums{};
    const Index gap = planes.gap_in(from);
    for_each_tap<0>(outer, [&](Index i, Sum by_i) {
      for_each_tap<1>(middle, [&](Index j, Sum by_j) {
        for_each_tap<2>(inner, [&](Index k, Sum by_k) {
          const ByPlane<Sum> terms = load_planes<Sum>(source + i + j + k, gap, own);
          unrolled<planes_in_a_run>([&](int p) { sums[p] += by_i * by_j * by_k * terms[p]; });
        });
      });
    });
    store_planes(sums, target, planes.gap_in(to), own);
  }
};

// A thread's element of [batch, channels, depth, height, width], in the first of its planes.
struct PoolPlace {
  std::array<Index, 5> index;
  int own = 1;

  DISTOP_SHARED PoolPlace(const Planes& planes, Index thread) : index() {
    Digits digits{thread};
    unrolled<5>([&](int i) { index[4 - i] = planes.next(digits, 4 - i, own); });
  }
  // With `depth`, `row` and `column` in place of its own.
  template <typename T>
  DISTOP_SHARED T* in(const View& view, Index depth, Index row, Index column) const {
    return view.as<T>() + index[0] * view.strides[0] + index[1] * view.strides[1] +
           depth * view.strides[2] + row * view.strides[3] + column * view.strides[4];
  }
  template <typename T>
  DISTOP_SHARED T* in(const View& view) const {
    return in<T>(view, index[2], index[3], index[4]);
  }
};

// Calls `visit(depth, row, column, place in the window)` for the taps that `for_each<D>` gives
// along each dimension.
template <typename Kernel, typename Visit>
DISTOP_SHARED void for_each_pool_tap(const Kernel& kernel, const PoolPlace& at, Visit visit) {
  const auto& windows = kernel.call.windows;
  kernel.template for_each<0>(at.index[2], [&](Index depth, Index i) {
    kernel.template for_each<1>(at.index[3], [&](Index row, Index j) {
      kernel.template for_each<2>(at.index[4], [&](Index column, Index k) {
        const Index place = (i * windows[1].kernel + j) * windows[2].kernel + k;
        visit(depth, row, column, static_cast<std::int32_t>(place));
      });
    });
  });
}

template <typename Stored>
struct MaxPoolKernel {
  using T = Arithmetic<Stored>;

  PoolCall call;
  Planes planes;

  // `visit(input, tap)` for what an output's window meets.
  template <int D, typename Visit>
  DISTOP_SHARED void for_each(Index output, Visit visit) const {
    const Window& window = call.windows[D];
    for (Index tap = 0; tap < window.kernel; ++tap) {
      const Index input = output * window.stride - window.before + tap * window.dilation;
      if (input >= 0 && input < call.x.shape[D + 2]) visit(input, tap);
    }
  }

  DISTOP_SHARED void operator()(Index thread) const {
    const PoolPlace at(planes, thread);
    ByPlane<T> best;
    ByPlane<std::int32_t> choices;
    unrolled<planes_in_a_run>([&](int k) {
      best[k] = -HUGE_VALF;
      choices[k] = -1;
    });
    for_each_pool_tap(*this, at, [&](Index depth, Index row, Index column, std::int32_t place) {
      const ByPlane<T> candidates =
          load_planes<T>(at.in<Stored>(call.x, depth, row, column), planes.gap_in(call.x), at.own);
      unrolled<planes_in_a_run>([&](int k) {
        if (!replaces_maximum(candidates[k], best[k], choices[k])) return;
        best[k] = candidates[k];
        choices[k] = place;
      });
    });
    store_planes(best, at.in<Stored>(call.y), planes.gap_in(call.y), at.own);
    store_planes(choices, at.in<std::int32_t>(call.choice), planes.gap_in(call.choice), at.own);
  }
};

// Each element of dx collects from the windows that chose it, so no two threads add to one place.
template <typename Stored>
struct MaxPoolGradKernel {
  using T = Arithmetic<Stored>;

  PoolCall call;
  Planes planes;

  // `visit(output, tap)` for the windows that meet an input.
  template <int D, typename Visit>
  DISTOP_SHARED void for_each(Index input, Visit visit) const {
    const Window& window = call.windows[D];
    const Index place = input + window.before;
    if (place < 0) return;
    for (Index output = std::min(floor_div(place, window.stride), call.y.shape[D + 2] - 1);
         output >= 0 && place - output * window.stride < window.reach(); --output) {
      const Index distance = place - output * window.stride;
      const Index tap = floor_div(distance, window.dilation);
      if (tap * window.dilation == distance) visit(output, tap);
    }
  }

  DISTOP_SHARED void operator()(Index thread) const {
    const PoolPlace at(planes, thread);
    ByPlane<T> sums{};
    for_each_pool_tap(*this, at, [&](Index depth, Index row, Index column, std::int32_t place) {
      const auto choices = load_planes<std::int32_t>(
          at.in<std::int32_t>(call.choice, depth, row, column), planes.gap_in(call.choice), at.own);
      const ByPlane<T> dy =
          load_planes<T>(at.in<Stored>(call.y, depth, row, column), planes.gap_in(call.y), at.own);
      unrolled<planes_in_a_run>([&](int k) { sums[k] += choices[k] == place ? dy[k] : 0; });
    });
    store_planes(sums, at.in<Stored>(call.x), planes.gap_in(call.x), at.own);
  }
};

}  // namespace

void take(const Queue& queue, const View& from, const View& to, const TapsByDim& taps,
          double outside) {
  const Planes planes = planes_beside(taps, to.shape);
  with_type(to.dtype, [&]<typename Stored>(Stored) {
    launch(queue.stream, volume(planes.threads),
           TakeKernel<Stored>{from, to, taps, planes, convert<Stored>(outside)});
  });
}

void resample(const Queue& queue, const View& from, const View& to, const TapsByDim& taps,
              Index most_taps) {
  constexpr Index longest_float32_sum = 64;
  const Planes planes = planes_beside(taps, to.shape);
  std::array dims{-1, -1, -1};
  int level = most_resampled_dims;
  for (int d = to.shape.size() - 1; d >= 0; --d) {
    if (taps[d].first != nullptr) dims.at(--level) = d;
  }
  with_float_type(to.dtype, [&]<typename Stored>(Stored) {
    const auto launch_in = [&]<typename Sum>(Sum) {
      launch(queue.stream, volume(planes.threads),
             ResampleKernel<Stored, Sum>{from, to, taps, planes, dims});
    };
    if (most_taps <= longest_float32_sum) return launch_in(Arithmetic<Stored>{});
    launch_in(double{});
  });
}

void max_pool(const Queue& queue, const PoolCall& call) {
  const Planes planes(call.y.shape, {0, 1});
  with_float_type(call.y.dtype, [&]<typename Stored>(Stored) {
    launch(queue.stream, volume(planes.threads), MaxPoolKernel<Stored>{call, planes});
  });
}

void max_pool_backward(const Queue& queue, const PoolCall& call) {
  const Planes planes(call.x.shape, {0, 1});
  with_float_type(call.x.dtype, [&]<typename Stored>(Stored) {
    launch(queue.stream, volume(planes.threads), MaxPoolGradKernel<Stored>{call, planes});
  });
}

}  // namespace distop::cuda
