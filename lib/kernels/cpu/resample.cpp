#include "kernels/compute.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/loops.hpp"

// The stencils are applied one dimension after another, to one slab (usually one channel of one
// image) at a time, so that what lies between two passes stays in the cache.
namespace distop::cpu {
namespace {

constexpr Index lanes = 8;

// One tap of `lanes` neighbouring outputs. Their inputs lie within two vectors, so a shuffle finds
// them. A lane without this tap has the place -1.
struct VectorTap {
  Index first_input;
  std::array<std::int32_t, lanes> places;
  std::array<float, lanes> weights;
};

// One pass over data of shape [outer, length, inner].
template <typename T>
struct Sweep {
  const Stencil* stencil;
  std::vector<T> weights;
  Index outer;
  Index length;
  Index inner;
  // Along the last dimension, where the stencil allows it: the same number for each group of
  // outputs.
  std::vector<VectorTap> vector_taps;
};

// Where the outputs don't fill the last group, it overlaps the one before.
Index first_output(Index group, Index outputs) { return std::min(group * lanes, outputs - lanes); }

std::vector<VectorTap> vectorize(const Stencil& stencil, Index length) {
  std::vector<VectorTap> all;
  if (stencil.rows() < lanes || length < 2 * lanes) return all;
  Index taps = 1;
  for (Index row = 0; row < stencil.rows(); ++row)
    taps = std::max(taps, stencil.first[row + 1] - stencil.first[row]);
  for (Index i = 0; i < ceil_div(stencil.rows(), lanes) * taps; ++i) {
    const Index* first = &stencil.first[first_output(i / taps, stencil.rows())];
    const auto has_tap = [&](Index lane) { return first[lane] + i % taps < first[lane + 1]; };
    VectorTap& tap = all.emplace_back(VectorTap{length - 2 * lanes, {}, {}});
    for (Index lane = 0; lane < lanes; ++lane) {
      if (has_tap(lane))
        tap.first_input = std::min(tap.first_input, stencil.source[first[lane] + i % taps]);
    }
    for (Index lane = 0; lane < lanes; ++lane) {
      const Index place =
          has_tap(lane) ? stencil.source[first[lane] + i % taps] - tap.first_input : -1;
      if (place >= 2 * lanes) return {};
      tap.places[lane] = static_cast<std::int32_t>(place);
      tap.weights[lane] =
          has_tap(lane) ? static_cast<float>(stencil.weight[first[lane] + i % taps]) : 0;
    }
  }
  return all;
}

DISTOP_VECTORIZED void combine_vectors(const Sweep<float>& sweep, const float* from, float* to) {
  using Floats [[gnu::vector_size(4 * lanes)]] = float;
  using Places [[gnu::vector_size(4 * lanes)]] = std::int32_t;
  const Index outputs = sweep.stencil->rows();
  const Index groups = ceil_div(outputs, lanes);
  const Index taps = std::ssize(sweep.vector_taps) / groups;
  for (Index row = 0; row < sweep.outer; ++row, from += sweep.length, to += outputs) {
    const VectorTap* tap = sweep.vector_taps.data();
    for (Index group = 0; group < groups; ++group) {
      Floats sum{};
      for (const VectorTap* last = tap + taps; tap != last; ++tap) {
        Floats low;
        Floats high;
        Floats weights;
        Places places;
        std::memcpy(&low, from + tap->first_input, sizeof low);
        std::memcpy(&high, from + tap->first_input + lanes, sizeof high);
        std::memcpy(&weights, tap->weights.data(), sizeof weights);
        std::memcpy(&places, tap->places.data(), sizeof places);
#ifdef __clang__
        Floats inputs{};
        for (int i = 0; i < lanes; ++i)
          inputs[i] = (places[i] < lanes ? low : high)[places[i] & (lanes - 1)];
#else
        const Floats inputs = __builtin_shuffle(low, high, places);
#endif
        // Not a weight of zero, which would turn an infinity next door into a NaN.
        sum += (places < 0 ? Floats{} : inputs) * weights;
      }
      std::memcpy(to + first_output(group, outputs), &sum, sizeof sum);
    }
  }
}

template <typename T>
DISTOP_VECTORIZED void combine_rows(const Sweep<T>& sweep, const T* from, T* __restrict to) {
  const Stencil& stencil = *sweep.stencil;
  const Index n = sweep.inner;
  for (Index row = 0; row < stencil.rows(); ++row, to += n) {
    Index tap = stencil.first[row];
    const Index last = stencil.first[row + 1];
    const bool pair = last - tap >= 2;
    if (pair) {
      const T* a = from + stencil.source[tap] * n;
      const T* b = from + stencil.source[tap + 1] * n;
      const T wa = sweep.weights[tap];
      const T wb = sweep.weights[tap + 1];
      for (Index i = 0; i < n; ++i) to[i] = wa * a[i] + wb * b[i];
      tap += 2;
    } else {
      std::fill_n(to, n, T{0});
    }
    for (; tap < last; ++tap) {
      const T* a = from + stencil.source[tap] * n;
      const T wa = sweep.weights[tap];
      for (Index i = 0; i < n; ++i) to[i] += wa * a[i];
    }
  }
}

template <typename T>
void combine_elements(const Sweep<T>& sweep, const T* from, T* __restrict to) {
  const Stencil& stencil = *sweep.stencil;
  for (Index row = 0; row < stencil.rows(); ++row) {
    T sum = 0;
    for (Index tap = stencil.first[row]; tap < stencil.first[row + 1]; ++tap) {
      sum += sweep.weights[tap] * from[stencil.source[tap]];
    }
    to[row] = sum;
  }
}

template <typename T>
void run(const Sweep<T>& sweep, const T* from, T* to) {
  if constexpr (std::is_same_v<T, float>) {
    if (!sweep.vector_taps.empty()) return combine_vectors(sweep, from, to);
  }
  for (Index o = 0; o < sweep.outer; ++o) {
    const T* source = from + o * sweep.length * sweep.inner;
    T* target = to + o * sweep.stencil->rows() * sweep.inner;
    sweep.inner == 1 ? combine_elements(sweep, source, target)
                     : combine_rows(sweep, source, target);
  }
}

// The pass along the last dimension is the slow one, so it runs where the slab is smallest: after
// the passes that shrink it and before those that grow it.
template <typename T>
std::vector<Sweep<T>> plan_sweeps(Dims shape, const Stencil* stencils, Index& largest) {
  std::vector<int> order;
  for (int d = 0; d < shape.size(); ++d) {
    if (!stencils[d].is_identity()) order.push_back(d);
  }
  std::ranges::stable_sort(order, {}, [&](int d) {
    if (d == shape.size() - 1) return 1;
    return stencils[d].rows() < shape[d] ? 0 : 2;
  });
  std::vector<Sweep<T>> sweeps;
  for (const int d : order) {
    const Stencil& stencil = stencils[d];
    sweeps.push_back({&stencil,
                      std::vector<T>(stencil.weight.begin(), stencil.weight.end()),
                      volume(shape.slice(0, d)),
                      shape[d],
                      volume(shape.from(d + 1)),
                      {}});
    if (std::is_same_v<T, float> && sweeps.back().inner == 1)
      sweeps.back().vector_taps = vectorize(stencil, shape[d]);
    shape[d] = stencil.rows();
    largest = std::max(largest, volume(shape));
  }
  return sweeps;
}

bool has_dense_slabs(const View& view, int first) {
  return View{nullptr, view.dtype, view.shape.from(first), view.strides.from(first), {}}.is_dense();
}

}  // namespace

void resample(Backend& backend, const View& from, const View& to,
              const std::vector<Stencil>& stencils) {
  const auto first = static_cast<int>(std::ranges::find_if_not(stencils, &Stencil::is_identity) -
                                      stencils.begin());
  const StandIn input(backend, from, from.dtype, !has_dense_slabs(from, first));
  const StandIn output(backend, to, to.dtype, !has_dense_slabs(to, first));
  const View& x = input.loaded();
  const View& y = output.view();
  with_float(to.dtype, [&]<typename T>(T) {
    Index largest = 0;
    const auto sweeps = plan_sweeps<T>(from.shape.from(first), &stencils[first], largest);
    const Scratch between(backend, to.dtype, {omp_get_max_threads(), 2, largest});
    parallel_for_each(to.shape.slice(0, first), largest, [&](const Dims& slab) {
      T* mine = between.view.as<T>() + omp_get_thread_num() * 2 * largest;
      const T* source = x.as<T>() + dot(slab, x.strides);
      for (Index i = 0; i < std::ssize(sweeps); ++i) {
        T* target =
            i + 1 == std::ssize(sweeps) ? y.as<T>() + dot(slab, y.strides) : mine + i % 2 * largest;
        run(sweeps[i], source, target);
        source = target;
      }
    });
  });
  output.write_back();
}

}  // namespace distop::cpu
