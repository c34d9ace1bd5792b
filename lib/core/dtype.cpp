#include "core/dtype.hpp"

#include <limits>

#include "core/vectorized.hpp"

namespace distop {
namespace {

template <typename T>
DISTOP_VECTORIZED void round_row(double* values, Index count) {
  for (Index i = 0; i < count; ++i) values[i] = convert<double>(convert<T>(values[i]));
}

}  // namespace

FloatFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::float32: return {0x1p-24, 0x1p-149, std::numeric_limits<float>::max()};
    case DType::float64: return {0x1p-53, 0x1p-1074, std::numeric_limits<double>::max()};
    case DType::float16: return {0x1p-11, 0x1p-24, 65504.0};
    case DType::bfloat16: return {0x1p-8, 0x1p-133, 0x1.fep127};
    case DType::int32:
    case DType::int64:
    case DType::boolean: return {0, 0, std::numeric_limits<double>::infinity()};
  }
  DISTOP_UNREACHABLE();
}

DType coarser_of(DType a, DType b) { return format_of(b).unit > format_of(a).unit ? b : a; }

bool holds_all_of(DType dtype, DType other) {
  if (other == DType::boolean) return true;
  if (is_integer(other)) return dtype == DType::float64;  // int64 is used only up to 2^53
  const FloatFormat own = format_of(dtype);
  const FloatFormat theirs = format_of(other);
  return own.unit <= theirs.unit && own.largest >= theirs.largest;
}

void round_to(DType dtype, double* values, Index count) {
  with_type(dtype, [&]<typename T>(T) { round_row<T>(values, count); });
}

}  // namespace distop
