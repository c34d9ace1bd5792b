#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "core/dims.hpp"

namespace distop {

enum class DType { float32, float64, float16, bfloat16, int32, int64, boolean };

constexpr std::array<std::string_view, 7> dtype_names = {
    "float32", "float64", "float16", "bfloat16", "int32", "int64", "bool"};

constexpr std::string_view name_of(DType dtype) { return dtype_names[static_cast<int>(dtype)]; }
// bool counts as one: it is exact, and has no gradient.
constexpr bool is_integer(DType dtype) {
  return dtype == DType::int32 || dtype == DType::int64 || dtype == DType::boolean;
}
constexpr bool is_16_bit(DType dtype) {
  return dtype == DType::float16 || dtype == DType::bfloat16;
}
constexpr Index size_of(DType dtype) {
  if (dtype == DType::boolean) return 1;
  if (is_16_bit(dtype)) return 2;
  return dtype == DType::float32 || dtype == DType::int32 ? 4 : 8;
}
// The type in which sums of `dtype` are formed.
constexpr DType accumulator_of(DType dtype) { return is_16_bit(dtype) ? DType::float32 : dtype; }

struct FloatFormat {
  double unit;      // the largest relative error of one rounding; 0 for integers
  double smallest;  // the spacing of the subnormal numbers
  double largest;
};
FloatFormat format_of(DType dtype);
// The one that rounds more; `a` if neither does.
DType coarser_of(DType a, DType b);
// Whether every number of `other` is one of the floating-point type `dtype`.
bool holds_all_of(DType dtype, DType other);

template <typename To, typename From>
DISTOP_SHARED To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// The two 16-bit types are storage only: arithmetic widens them first. They are written out here
// because g++ 12 has neither, and both compilers must round them alike (to nearest, ties to even).
struct BFloat16 {
  std::uint16_t bits;

  DISTOP_SHARED static BFloat16 nearest(float value) {
    const auto wide = same_bits<std::uint32_t>(value);
    if ((wide & 0x7fffffffU) > 0x7f800000U) return {0x7fc0};
    return {static_cast<std::uint16_t>((wide + 0x7fffU + ((wide >> 16) & 1U)) >> 16)};
  }
  DISTOP_SHARED float widened() const { return same_bits<float>(std::uint32_t{bits} << 16); }
};

struct Float16 {
  std::uint16_t bits;

  DISTOP_SHARED static Float16 nearest(float value) {
    const auto wide = same_bits<std::uint32_t>(value);
    const std::uint32_t size = wide & 0x7fffffffU;
    std::uint32_t narrow = 0;
    if (size >= 0x47800000U) {
      narrow = size > 0x7f800000U ? 0x7e00U : 0x7c00U;
    } else if (size < 0x38800000U) {
      // Adding one half leaves exactly the subnormal's digits at the end of the mantissa.
      narrow = same_bits<std::uint32_t>(same_bits<float>(size) + 0.5F) - 0x3f000000U;
    } else {
      narrow = (size - 0x38000000U + 0xfffU + ((size >> 13) & 1U)) >> 13;
    }
    return {static_cast<std::uint16_t>(narrow | ((wide >> 16) & 0x8000U))};
  }
  DISTOP_SHARED float widened() const {
    const std::uint32_t sign = (bits & 0x8000U) << 16;
    const std::uint32_t size = (bits & 0x7fffU) << 13;
    if (size >= 0x0f800000U) return same_bits<float>(sign | size | 0x7f800000U);
    return same_bits<float>(sign | same_bits<std::uint32_t>(same_bits<float>(size) * 0x1p112F));
  }
};

// How bool is stored: 0 or 1. A NaN becomes neither, so that a block which is never written fails.
using Flag = std::uint8_t;

template <typename T>
constexpr bool is_16_bit_type = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <typename To, typename From>
DISTOP_SHARED To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_16_bit_type<From>) {
    return convert<To>(value.widened());
  } else if constexpr (is_16_bit_type<To>) {
    return To::nearest(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Flag>) {
    if (std::isnan(static_cast<double>(value))) return UINT8_MAX;
    return value == 0 ? 0 : 1;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    // Casting a number out of range is undefined. Infinities, the neutral elements of max and
    // min, become the type's ends; other numbers wrap, as integer sums do.
    constexpr auto top = static_cast<To>(sizeof(To) == 4 ? INT32_MAX : INT64_MAX);
    if (value > static_cast<From>(-9e18) && value < static_cast<From>(9e18)) {
      return static_cast<To>(static_cast<std::int64_t>(value));
    }
    return value > 0 ? top : -top - 1;
  } else {
    return static_cast<To>(value);
  }
}

// Calls `visit` with a value of the C++ type that stores `dtype`.
template <typename Visit>
DISTOP_SHARED auto with_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::float32: return visit(float{});
    case DType::float64: return visit(double{});
    case DType::float16: return visit(Float16{});
    case DType::bfloat16: return visit(BFloat16{});
    case DType::int32: return visit(std::int32_t{});
    case DType::int64: return visit(std::int64_t{});
    case DType::boolean: return visit(Flag{});
  }
  DISTOP_UNREACHABLE();
}

// Rounds each value to the nearest that `dtype` can hold.
void round_to(DType dtype, double* values, Index count);
inline double rounded_to(DType dtype, double value) {
  round_to(dtype, &value, 1);
  return value;
}

}  // namespace distop
