#include <cstring>

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/loops.hpp"
#include "kernels/elements.hpp"

namespace distop::cpu {
namespace {

template <typename To, typename From>
DISTOP_VECTORIZED void copy_row(const From* from, Index from_step, To* to, Index to_step, Index n) {
  if (from_step == 0 && to_step == 1) {
    std::fill_n(to, n, convert<To>(*from));
  } else if (from_step != 1 || to_step != 1) {
    for (Index i = 0; i < n; ++i) to[i * to_step] = convert<To>(from[i * from_step]);
  } else if constexpr (std::is_same_v<To, From>) {
    std::memcpy(to, from, n * sizeof(To));
  } else {
    for (Index i = 0; i < n; ++i) to[i] = convert<To>(from[i]);
  }
}

template <typename To, typename From>
DISTOP_VECTORIZED void add_row(const From* from, Index from_step, To* to, Index to_step, Index n) {
  if (from_step == 1 && to_step == 1) {
    for (Index i = 0; i < n; ++i) to[i] += convert<To>(from[i]);
  } else {
    for (Index i = 0; i < n; ++i) to[i * to_step] += convert<To>(from[i * from_step]);
  }
}

template <typename To, typename From, typename Row>
void by_rows(const View& from, const View& to, Row row) {
  in_parallel(to.size(), to.size(), [&](Range elements) {
    for_each_row(to.shape, elements, to.size(), [&](const Dims& index, Index length) {
      row(from.as<From>() + dot(index, from.strides), from.strides.back(),
          to.as<To>() + dot(index, to.strides), to.strides.back(), length);
    });
  });
}

// Where an element of a take() comes from, along the first `dims` dimensions; or -1.
Index taken_offset(const TapsByDim& taps, const Dims& strides, const Dims& index, int dims) {
  Index offset = 0;
  for (int d = 0; d < dims; ++d) {
    const Index* first = taps[d].first;
    if (first != nullptr && first[index[d]] == first[index[d] + 1]) return -1;
    offset += strides[d] * (first == nullptr ? index[d] : taps[d].source[first[index[d]]]);
  }
  return offset;
}

}  // namespace

void copy(const View& from, const View& to, bool adds) {
  std::array views{from, to};
  coalesce(views.data(), 2);
  with_type(to.dtype, [&]<typename To>(To) {
    with_type(from.dtype, [&]<typename From>(From) {
      // Row loops are compiled for the pairs of types that large tensors pass between.
      constexpr bool same = std::is_same_v<To, From>;
      constexpr bool widens = std::is_same_v<To, float> && is_16_bit_type<From>;
      constexpr bool narrows = std::is_same_v<From, float> && is_16_bit_type<To>;
      if constexpr (same || widens || narrows || std::is_same_v<To, double> ||
                    std::is_same_v<From, double>) {
        if (!adds) return by_rows<To, From>(views[0], views[1], copy_row<To, From>);
      }
      if constexpr ((same && std::is_floating_point_v<To>) || widens) {
        by_rows<To, From>(views[0], views[1], add_row<To, From>);
      } else {
        parallel_for_each(views[1].shape, 1, CopyElement{views[0], views[1], adds});
      }
    });
  });
}

void take(const View& from, const View& to, const std::vector<Stencil>& stencils, double outside) {
  const int last = to.shape.size() - 1;
  TapsByDim taps{};
  for (int d = 0; d <= last; ++d) {
    if (!stencils[d].is_identity()) taps[d] = {stencils[d].first.data(), stencils[d].source.data()};
  }
  const Stencil& inner = stencils[last];
  const Index length = to.shape[last];
  with_type(to.dtype, [&]<typename T>(T) {
    const T rim = convert<T>(outside);
    parallel_for_each(to.shape.slice(0, last), length, [&](const Dims& index) {
      const Index offset = taken_offset(taps, from.strides, index, last);
      T* row = to.as<T>() + dot(index, to.strides);
      if (offset < 0) return copy_row(&rim, 0, row, to.strides[last], length);
      const T* source = from.as<T>() + offset;
      if (inner.is_identity()) {
        return copy_row(source, from.strides[last], row, to.strides[last], length);
      }
      for (Index i = 0; i < length; ++i) {
        const Index tap = inner.first[i];
        row[i * to.strides[last]] =
            tap == inner.first[i + 1] ? rim : source[inner.source[tap] * from.strides[last]];
      }
    });
  });
}

}  // namespace distop::cpu
