#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/loops.hpp"

namespace distop::cpu {
namespace {

constexpr Index side_by_side = 512;

// Lines that lie side by side advance together, each in a lane of its own.
template <typename T>
DISTOP_VECTORIZED void scan_lines(const ScanCall& call, const T* from, T* to, double* sums,
                                  Index lines) {
  const Index from_stride = call.from.strides.back();
  const Index to_stride = call.to.strides.back();
  for (Index i = 0; i < call.length; ++i) {
    const T* terms = from + i * call.from_step;
    T* results = to + i * call.to_step;
    for (Index line = 0; line < lines; ++line) {
      sums[line] += convert<double>(terms[line * from_stride]);
      results[line * to_stride] = convert<T>(sums[line]);
    }
  }
}

template <typename T>
void scan_line(const ScanCall& call, const T* from, T* to, double sum) {
  for (Index i = 0; i < call.length; ++i) {
    sum += convert<double>(from[i * call.from_step]);
    to[i * call.to_step] = convert<T>(sum);
  }
}

}  // namespace

void scan(const ScanCall& call) {
  DISTOP_ASSERT(call.from.dtype == call.to.dtype, "a scan is asked to convert");
  const bool are_side_by_side = call.to.strides.back() < std::abs(call.to_step);
  const Index count = call.to.size();
  with_type(call.to.dtype, [&]<typename T>(T) {
    const auto scan_from = [&](const Dims& index, Index lines) {
      std::array<double, side_by_side> sums;
      for (Index line = 0; line < lines; ++line)
        sums[line] =
            call.start.load(dot(index, call.start.strides) + line * call.start.strides.back());
      const T* from = call.from.as<T>() + dot(index, call.from.strides);
      T* to = call.to.as<T>() + dot(index, call.to.strides);
      if (lines == 1) return scan_line(call, from, to, sums[0]);
      scan_lines(call, from, to, sums.data(), lines);
    };
    in_parallel(count, count * call.length, [&](Range lines) {
      for_each_row(call.to.shape, lines, are_side_by_side ? side_by_side : 1, scan_from);
    });
  });
}

}  // namespace distop::cpu
