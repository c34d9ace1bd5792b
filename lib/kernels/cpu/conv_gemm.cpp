#include "kernels/compute.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/loops.hpp"

// Convolution as a matrix product with the windows laid out as columns, a tile of y at a time.
namespace distop::cpu {
namespace {

constexpr Index tile_elements = 1 << 17;

// For each place in the kernel and each output of the tile, the offset in a channel of x, or -1.
void locate_taps(const ConvCall& call, Range tile, std::vector<Index>& offsets) {
  const Dims space = call.x.shape.from(2);
  const Dims outputs = call.y.shape.from(2);
  offsets.clear();
  offsets.reserve(volume(call.w.shape.from(2)) * tile.length());
  const int last = space.size() - 1;
  for_each_index(call.w.shape.from(2), [&](const Dims& tap) {
    const auto position = [&](int d, Index output) {
      const Window& window = call.windows[d];
      return output * window.stride - window.before + tap[d] * window.dilation;
    };
    for_each_row(outputs, tile, tile.length(), [&](const Dims& first, Index length) {
      Index row = 0;
      bool row_is_inside = true;
      for (int d = 0; d < last; ++d) {
        const Index at = position(d, first[d]);
        row_is_inside &= at >= 0 && at < space[d];
        if (row_is_inside) row = row * space[d] + at;
      }
      for (Index i = 0; i < length; ++i) {
        const Index at = position(last, first[last] + i);
        const bool is_inside = row_is_inside && at >= 0 && at < space[last];
        offsets.push_back(is_inside ? row * space[last] + at : -1);
      }
    });
  });
}

template <typename T>
void gather_columns(const T* x, Index channels, Index channel_size,
                    const std::vector<Index>& offsets, T* columns) {
  for (Index c = 0; c < channels; ++c, x += channel_size) {
    for (const Index offset : offsets) *columns++ = offset < 0 ? T{0} : x[offset];
  }
}

template <typename T>
void scatter_columns(const T* columns, Index channels, Index channel_size,
                     const std::vector<Index>& offsets, T* x) {
  for (Index c = 0; c < channels; ++c, x += channel_size) {
    for (const Index offset : offsets) {
      if (offset >= 0) x[offset] += *columns;
      ++columns;
    }
  }
}

template <typename T>
void convolve_tiles(Backend& backend, const ConvCall& call) {
  const Index in = call.w.shape[1];
  const Index out = call.w.shape[0] / call.groups;
  const Index depth = volume(call.w.shape.from(1));
  const Index inputs = volume(call.x.shape.from(2));
  const Index outputs = volume(call.y.shape.from(2));
  const Index width = std::min(outputs, std::max<Index>(tile_elements / depth, 16));
  const Scratch scratch(backend, call.y.dtype, {depth, width});
  T* columns = scratch.view.as<T>();
  const auto matrix = [](T* data, Index leading, bool transposed) {
    return Matrix{reinterpret_cast<std::byte*>(data), leading, 0, transposed};
  };
  const DType dtype = call.y.dtype;
  std::vector<Index> offsets;
  for (Index start = 0; start < outputs; start += width) {
    const Index n = std::min(width, outputs - start);
    locate_taps(call, {start, start + n}, offsets);
    for (Index image = 0; image < call.x.shape[0] * call.groups; ++image) {
      T* x = call.x.as<T>() + image * in * inputs;
      T* w = call.w.as<T>() + image % call.groups * out * depth;
      const Matrix y = matrix(call.y.as<T>() + image * out * outputs + start, outputs, false);
      if (call.pass == Pass::backward_data) {
        gemm({dtype, 1, depth, n, out, matrix(w, depth, true), y, matrix(columns, n, false)});
        scatter_columns(columns, in, inputs, offsets, x);
        continue;
      }
      gather_columns(x, in, inputs, offsets, columns);
      if (call.pass == Pass::forward) {
        gemm({dtype, 1, out, n, depth, matrix(w, depth, false), matrix(columns, n, false), y});
      } else {
        gemm({dtype, 1, out, depth, n, y, matrix(columns, n, true), matrix(w, depth, false),
              /*factor=*/1, /*adds=*/true});
      }
    }
  }
}

}  // namespace

void conv_by_gemm(Backend& backend, const ConvCall& call) {
  if (call.pass != Pass::forward) {
    backend.fill(call.pass == Pass::backward_data ? call.x : call.w, 0);
  }
  with_float(call.y.dtype, [&]<typename T>(T) { convolve_tiles<T>(backend, call); });
}

}  // namespace distop::cpu
