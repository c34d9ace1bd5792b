#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/loops.hpp"
#include "kernels/elements.hpp"

// One row of y at a time: each tap of the window updates the whole row, which vectorises.
namespace distop::cpu {
namespace {

// The outputs for which a tap lies inside an input of that length.
Range outputs_reached(const Window& window, Index tap, Index inputs, Index outputs) {
  const Window alone{1, window.stride, 1, window.before - tap * window.dilation};
  return clip(alone.outputs_of({0, inputs}), {0, outputs});
}

// Calls `visit(line, place)` for the lines of x that a row's windows cross, with the place in the
// window of each line's first tap.
template <typename T, typename Visit>
[[gnu::always_inline]] inline void for_each_line(const PoolCall& call, const Dims& row,
                                                 Visit visit) {
  const auto& [depth, height, width] = call.windows;
  for (Index i = 0; i < depth.kernel; ++i) {
    const Index z = row[2] * depth.stride - depth.before + i * depth.dilation;
    if (z < 0 || z >= call.x.shape[2]) continue;
    for (Index j = 0; j < height.kernel; ++j) {
      const Index y = row[3] * height.stride - height.before + j * height.dilation;
      if (y < 0 || y >= call.x.shape[3]) continue;
      visit(call.x.as<T>() + dot({row[0], row[1], z, y}, call.x.strides),
            static_cast<std::int32_t>((i * height.kernel + j) * width.kernel));
    }
  }
}

template <typename T>
DISTOP_VECTORIZED [[gnu::flatten]] void pool_row(const PoolCall& call,
                                                 const std::vector<Range>& reached,
                                                 const Dims& row) {
  const Window& width = call.windows[2];
  T* __restrict best = call.y.as<T>() + dot(row, call.y.strides);
  auto* __restrict choice = call.choice.as<std::int32_t>() + dot(row, call.choice.strides);
  std::fill_n(best, call.y.shape[4], -std::numeric_limits<T>::infinity());
  std::fill_n(choice, call.y.shape[4], -1);
  for_each_line<T>(call, row, [&](const T* line, std::int32_t place) {
    for (std::int32_t k = 0; k < width.kernel; ++k) {
      for (Index i = reached[k].start; i < reached[k].stop; ++i) {
        const T candidate = line[i * width.stride - width.before + k * width.dilation];
        const bool replaces = replaces_maximum(candidate, best[i], choice[i]);
        best[i] = replaces ? candidate : best[i];
        choice[i] = replaces ? place + k : choice[i];
      }
    }
  });
}

constexpr Index segment = 256;  // outputs
constexpr Index widest_reach = 64;

// For short windows and strides of 1 or 2. Each line is laid out with minus infinity around it and
// with its even and odd elements apart, so that every tap is a loop over whole vectors. An output
// starts from its first tap inside x, `first_taps`, which is right if nothing is larger.
template <typename T, Index Stride>
DISTOP_VECTORIZED [[gnu::flatten]] void pool_segment(const PoolCall& call, const Dims& row,
                                                     Range outputs,
                                                     const std::int32_t* first_taps) {
  constexpr T lowest = -std::numeric_limits<T>::infinity();
  constexpr Index vector = 16;
  constexpr Index room = segment + widest_reach;
  const Window& width = call.windows[2];
  const Index count = ceil_div(outputs.length(), vector) * vector;
  const Index length = count + ceil_div(width.reach() - 1, Stride * vector) * vector;
  const Index first = width.inputs_of(outputs).start;
  const Range inside = clip({0, call.x.shape[4]}, {first, first + Stride * length});
  alignas(64) std::array<T, Stride * room> padded;
  alignas(64) std::array<T, Stride * room> phases;
  alignas(64) std::array<T, segment> best;
  alignas(64) std::array<std::int32_t, segment> choice;
  std::fill(padded.begin(), padded.begin() + (inside.start - first), lowest);
  std::fill(padded.begin() + (inside.stop - first), padded.begin() + Stride * length, lowest);
  std::fill_n(best.begin(), count, lowest);
  std::fill_n(choice.begin(), count, -1);
  const Index ahead = 2 * call.windows[1].stride * call.x.strides[3];
  bool is_first = true;
  for_each_line<T>(call, row, [&](const T* line, std::int32_t place) {
    if (is_first) {
      for (Index i = 0; i < outputs.length(); ++i)
        choice[i] = first_taps[i] < 0 ? -1 : place + first_taps[i];
    }
    is_first = false;
    // Short copies between stretches of arithmetic are too little for the hardware's prefetcher.
    for (Index i = inside.start; i < inside.stop; i += 64 / sizeof(T))
      __builtin_prefetch(line + i + ahead);
    if (!inside.empty())
      std::copy_n(line + inside.start, inside.length(), &padded[inside.start - first]);
    if constexpr (Stride == 2) {
      for (Index i = 0; i < length; ++i) {
        phases[i] = padded[2 * i];
        phases[room + i] = padded[2 * i + 1];
      }
    }
    for (std::int32_t k = 0; k < width.kernel; ++k) {
      const Index tap = k * width.dilation;
      const T* candidates = Stride == 1 ? &padded[tap] : &phases[tap % 2 * room + tap / 2];
      for (Index i = 0; i < count; ++i) {
        const bool replaces = replaces_maximum(candidates[i], best[i], 0);
        best[i] = replaces ? candidates[i] : best[i];
        choice[i] = replaces ? place + k : choice[i];
      }
    }
  });
  std::copy_n(best.begin(), outputs.length(),
              call.y.as<T>() + dot(row, call.y.strides) + outputs.start);
  std::copy_n(choice.begin(), outputs.length(),
              call.choice.as<std::int32_t>() + dot(row, call.choice.strides) + outputs.start);
}

template <typename T>
void pool_in_segments(const PoolCall& call, const std::vector<Range>& reached) {
  const Index outputs = call.y.shape[4];
  std::vector<std::int32_t> first_taps(outputs, -1);
  for (auto k = static_cast<std::int32_t>(reached.size()) - 1; k >= 0; --k)
    std::fill(first_taps.begin() + reached[k].start, first_taps.begin() + reached[k].stop, k);
  const auto pool = call.windows[2].stride == 1 ? pool_segment<T, 1> : pool_segment<T, 2>;
  const Dims rows = call.y.shape.slice(0, 4);
  parallel_for_each(joined(rows, {ceil_div(outputs, segment)}),
                    std::min(outputs, segment) * std::ssize(reached), [&](const Dims& index) {
                      const Index start = index[4] * segment;
                      pool(call, index.slice(0, 4), {start, std::min(start + segment, outputs)},
                           &first_taps[start]);
                    });
}

template <typename T>
void scatter_channel(const PoolCall& call, const std::vector<Index>& offsets, const Dims& channel) {
  const View& dx = call.x;
  T* target = dx.as<T>() + dot(channel, dx.strides);
  for (Index z = 0; z < dx.shape[2]; ++z) {
    for (Index y = 0; y < dx.shape[3]; ++y) {
      std::fill_n(target + z * dx.strides[2] + y * dx.strides[3], dx.shape[4], T{0});
    }
  }
  const Index step = call.windows[2].stride;
  for (Index z = 0; z < call.y.shape[2]; ++z) {
    for (Index y = 0; y < call.y.shape[3]; ++y) {
      const Dims row{channel[0], channel[1], z, y};
      const T* dy = call.y.as<T>() + dot(row, call.y.strides);
      const auto* choice = call.choice.as<std::int32_t>() + dot(row, call.choice.strides);
      const Index corner =
          z * call.windows[0].stride * dx.strides[2] + y * call.windows[1].stride * dx.strides[3];
      for (Index i = 0; i < call.y.shape[4]; ++i) {
        if (choice[i] >= 0) target[corner + i * step + offsets[choice[i]]] += dy[i];
      }
    }
  }
}

}  // namespace

void max_pool(const PoolCall& call) {
  std::vector<Range> reached(call.windows[2].kernel);
  for (Index k = 0; k < std::ssize(reached); ++k) {
    reached[k] = outputs_reached(call.windows[2], k, call.x.shape[4], call.y.shape[4]);
  }
  with_float(call.y.dtype, [&]<typename T>(T) {
    if (call.windows[2].stride <= 2 && call.windows[2].reach() <= widest_reach)
      return pool_in_segments<T>(call, reached);
    parallel_for_each(call.y.shape.slice(0, 4), call.y.shape[4] * std::ssize(reached),
                      [&](const Dims& row) { pool_row<T>(call, reached, row); });
  });
}

void max_pool_backward(const PoolCall& call) {
  const auto& windows = call.windows;
  std::vector<Index> offsets;  // of each place in the window, from the window's corner
  for_each_index({windows[0].kernel, windows[1].kernel, windows[2].kernel}, [&](Dims tap) {
    for (int d = 0; d < 3; ++d) tap[d] = tap[d] * windows[d].dilation - windows[d].before;
    offsets.push_back(tap[0] * call.x.strides[2] + tap[1] * call.x.strides[3] + tap[2]);
  });
  with_float(call.y.dtype, [&]<typename T>(T) {
    parallel_for_each(call.x.shape.slice(0, 2), volume(call.x.shape.from(2)),
                      [&](const Dims& channel) { scatter_channel<T>(call, offsets, channel); });
  });
}

}  // namespace distop::cpu
