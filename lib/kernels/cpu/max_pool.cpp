#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/loops.hpp"
#include "kernels/elements.hpp"

// One row of y at a time: each tap of the window updates the whole row, which vectorises.
namespace distop::cpu {
namespace {

// A stride known at compile time turns gathers into shuffles; 0 stands for any other.
template <typename T, Index Stride>
[[gnu::always_inline]] inline void offer(const T* candidates, Index stride, std::int32_t place,
                                         T* __restrict best, std::int32_t* __restrict choice,
                                         Index n) {
  for (Index i = 0; i < n; ++i) {
    const T candidate = candidates[i * (Stride == 0 ? stride : Stride)];
    const bool replaces = replaces_maximum(candidate, best[i], choice[i]);
    best[i] = replaces ? candidate : best[i];
    choice[i] = replaces ? place : choice[i];
  }
}

// The outputs for which a tap lies inside an input of that length.
Range outputs_reached(const Window& window, Index tap, Index inputs, Index outputs) {
  const Window alone{1, window.stride, 1, window.before - tap * window.dilation};
  return clip(alone.outputs_of({0, inputs}), {0, outputs});
}

template <typename T>
DISTOP_VECTORIZED void pool_row(const PoolCall& call, const std::vector<Range>& reached,
                                const Dims& row) {
  const auto& [depth, height, width] = call.windows;
  T* best = call.y.as<T>() + dot(row, call.y.strides);
  auto* choice = call.choice.as<std::int32_t>() + dot(row, call.choice.strides);
  std::fill_n(best, call.y.shape[4], -std::numeric_limits<T>::infinity());
  std::fill_n(choice, call.y.shape[4], -1);
  for (Index i = 0; i < depth.kernel; ++i) {
    const Index z = row[2] * depth.stride - depth.before + i * depth.dilation;
    for (Index j = 0; j < height.kernel && z >= 0 && z < call.x.shape[2]; ++j) {
      const Index y = row[3] * height.stride - height.before + j * height.dilation;
      if (y < 0 || y >= call.x.shape[3]) continue;
      const T* line = call.x.as<T>() + dot({row[0], row[1], z, y}, call.x.strides);
      for (Index k = 0; k < width.kernel; ++k) {
        const auto [start, stop] = reached[k];
        if (start == stop) continue;
        const T* first = line + start * width.stride - width.before + k * width.dilation;
        const auto place = static_cast<std::int32_t>((i * height.kernel + j) * width.kernel + k);
        if (width.stride == 1) {
          offer<T, 1>(first, 1, place, best + start, choice + start, stop - start);
        } else if (width.stride == 2) {
          offer<T, 2>(first, 2, place, best + start, choice + start, stop - start);
        } else {
          offer<T, 0>(first, width.stride, place, best + start, choice + start, stop - start);
        }
      }
    }
  }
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
