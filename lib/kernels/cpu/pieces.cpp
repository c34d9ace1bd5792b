#include "kernels/cpu/pieces.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "core/vectorized.hpp"

namespace distop::cpu {
namespace {

constexpr Index cache_line = 64;

// An ordinary store would first read the line that it overwrites.
template <typename T>
[[gnu::always_inline]] inline void stream_out(const std::array<T, vector_length>& values, T* to) {
#ifdef __SSE2__
  const auto* parts = reinterpret_cast<const __m128i*>(values.data());
#pragma GCC unroll 8
  for (std::size_t i = 0; i < sizeof values / sizeof(__m128i); ++i)
    _mm_stream_si128(reinterpret_cast<__m128i*>(to) + i, _mm_load_si128(parts + i));
#else
  std::ranges::copy(values, to);
#endif
}

void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

template <typename T, typename Function>
DISTOP_VECTORIZED [[gnu::flatten]] bool evaluate_task(const typename PieceFormula<T>::Task& given) {
  using Bits = std::conditional_t<std::is_same_v<T, float>, std::uint32_t, std::uint64_t>;
  const auto task = given;  // which no store can change
  std::array<Bits, vector_length> nans{};
  for (Index row = 0; row < task.rows; ++row) {
    for (Index column = 0; column < task.columns; column += vector_length) {
      alignas(64) std::array<T, vector_length> values;
#pragma omp simd
      for (Index lane = 0; lane < vector_length; ++lane) {
        const T value = formula::call(Function(), [&](int i) {
          return task.arguments[i].rows[row][(column & task.arguments[i].mask) + lane];
        });
        values[lane] = value;
        nans[lane] |= same_bits<Bits>(value - value);  // NOLINT(misc-redundant-expression)
      }
      T* to = task.results[row] + column;
      if (task.streams) {
        stream_out(values, to);
      } else {
#pragma omp simd
        for (Index lane = 0; lane < vector_length; ++lane) to[lane] = values[lane];
      }
    }
  }
  Bits any = 0;
  for (const Bits lane : nans) any |= lane;
  return any == 0;
}

// Null if it has no form in T.
template <typename T>
auto function_of(Formula which) {
  bool (*chosen)(const typename PieceFormula<T>::Task&) = nullptr;
  with_formula<T>(which, [&]<typename Function>(Function) {
    if constexpr (std::is_same_v<typename formula::Traits<Function>::Value, T>)
      chosen = evaluate_task<T, Function>;
  });
  return chosen;
}

template <typename T>
Rows<T> rows_in(const View& view, const Piece& piece) {
  return {view.as<T>() + dot(piece.first, view.strides), view.strides[view.shape.size() - 2]};
}

template <typename T>
bool lies_in_vectors(const View& view, const Piece& piece) {
  const DType dtype = std::is_same_v<T, float> ? DType::float32 : DType::float64;
  return view.dtype == dtype && view.strides.back() == 1 && piece.columns % vector_length == 0;
}

// Into whole vectors, which end in copies of a row's first element. A `stride` of 0 repeats.
template <bool LowPart, typename From, typename T>
DISTOP_VECTORIZED void load_rows(Rows<const From> from, Index stride, Index rows, Index columns,
                                 Rows<T> to) {
  const auto converted = [](From value) -> T {
    if constexpr (LowPart) return formula::TwoFloats::low_part_of(convert<double>(value));
    return convert<T>(value);
  };
  const Index last_vector = in_whole_vectors(columns) - vector_length;
  for (Index row = 0; row < rows; ++row) {
    const From* __restrict source = from[row];
    T* __restrict target = to[row];
    const T first = converted(*source);
#pragma omp simd
    for (Index lane = 0; lane < vector_length; ++lane) target[last_vector + lane] = first;
    if (stride == 1) {
      for (Index i = 0; i < columns; ++i) target[i] = converted(source[i]);
    } else if (stride != 0) {
      for (Index i = 0; i < columns; ++i) target[i] = converted(source[i * stride]);
    }
  }
}

template <typename T, typename To>
DISTOP_VECTORIZED void store_rows(Rows<const T> from, Index rows, Index columns, Rows<To> to,
                                  Index stride) {
  for (Index row = 0; row < rows; ++row) {
    const T* __restrict source = from[row];
    To* __restrict target = to[row];
    if (stride == 1) {
      for (Index i = 0; i < columns; ++i) target[i] = convert<To>(source[i]);
    } else {
      for (Index i = 0; i < columns; ++i) target[i * stride] = convert<To>(source[i]);
    }
  }
}

// Only those that are not finite, so that no element depends on what else its piece holds.
void mend(const MapCall& call, const Piece& piece, Rows<float> values) {
  PieceFormula<double> wide(call);
  wide.evaluate(piece, 0);
  for (Index row = 0; row < piece.rows; ++row) {
    for (Index i = 0; i < piece.columns; ++i) {
      float& value = values[row][i];
      value = std::isfinite(value) ? value : static_cast<float>(wide.values()[row][i]);
    }
  }
}

template <typename T>
void store_values_in(const MapCall& call, bool streams) {
  const View& result = call.views[0];
  const bool overwrites_argument = std::any_of(
      &call.views[1], &call.views[1] + call.count,
      [&](const View& argument) { return argument.data == result.data; });
  PieceFormula<T> formula(call);
  alignas(64) std::array<T, piece_size> room;
  for_each_piece(call.shape(), [&](const Piece& piece) {
    const bool is_direct = !overwrites_argument && lies_in_vectors<T>(result, piece);
    const Rows<T> values = is_direct ? rows_in<T>(result, piece)
                                     : Rows<T>{room.data(), in_whole_vectors(piece.columns)};
    [[maybe_unused]] const bool are_finite =
        formula.evaluate_into(piece, values, streams && is_direct);
    if constexpr (std::is_same_v<T, float>) {
      if (!are_finite) mend(call, piece, values);
    }
    if (is_direct) return;
    with_type(result.dtype, [&]<typename To>(To) {
      store_rows<T, To>({values.data, values.step}, piece.rows, piece.columns,
                        rows_in<To>(result, piece), result.strides.back());
    });
  });
  if (streams) finish_streaming();
}

}  // namespace

// The rooms stay unwritten until a piece needs them.
template <typename T>
PieceFormula<T>::PieceFormula(const MapCall& call)  // NOLINT(*-member-init)
    : call_(&call), function_(function_of<T>(call.formula)) {
  const int arity = formula::arity_of(call.formula);
  if (std::is_same_v<T, float> && formula::takes_two_floats(call.formula)) low_part_ = arity;
  DISTOP_ASSERT(function_ != nullptr, "a formula has no form for its arithmetic");
  DISTOP_ASSERT(low_part_ == 0 || call.count > formula::precise_argument,
                "a precise argument is a constant");
  for (int i = call.count; i < arity; ++i) {
    std::fill_n(rooms_[i].begin(), vector_length, static_cast<T>(call.constants[i]));
    task_.arguments[i] = {.rows = {rooms_[i].data(), 0}, .mask = 0};
  }
}

template <typename T>
typename PieceFormula<T>::Argument PieceFormula<T>::load(const View& view, const Piece& piece,
                                                         Room& room, bool low_part) {
  if (!low_part && lies_in_vectors<T>(view, piece)) return {rows_in<const T>(view, piece), -1};
  const Index stride = view.strides.back();
  const Index columns = stride == 0 ? 1 : piece.columns;
  Rows<T> loaded{room.data(), in_whole_vectors(columns)};
  with_type(view.dtype, [&]<typename From>(From) {
    const Rows<const From> from = rows_in<const From>(view, piece);
    if (from.step == 0) loaded.step = 0;
    const Index rows = from.step == 0 ? 1 : piece.rows;
    if constexpr (std::is_same_v<T, float> && !std::is_integral_v<From>) {
      if (low_part) return load_rows<true>(from, stride, rows, columns, loaded);
    }
    load_rows<false>(from, stride, rows, columns, loaded);
  });
  return {{loaded.data, loaded.step}, stride == 0 ? 0 : -1};
}

template <typename T>
bool PieceFormula<T>::evaluate_into(const Piece& piece, Rows<T> results, bool streams) {
  for (int i = 0; i < call_->count; ++i)
    task_.arguments[i] = load(call_->views[i + 1], piece, rooms_[i], false);
  if (low_part_ != 0) {
    const View& precise = call_->views[formula::precise_argument + 1];
    task_.arguments[low_part_] = load(precise, piece, rooms_[low_part_], true);
  }
  const bool fills_lines = reinterpret_cast<std::uintptr_t>(results.data) % cache_line == 0 &&
                           (piece.rows == 1 || results.step % vector_length == 0);
  task_.results = results;
  task_.rows = piece.rows;
  task_.columns = piece.columns;
  task_.streams = streams && fills_lines;
  return function_(task_);
}

template <typename T>
bool PieceFormula<T>::evaluate(const Piece& piece, T padding) {
  const bool is_plain = call_->formula.kind == Formula::identity && call_->count == 1;
  if (is_plain && lies_in_vectors<T>(call_->views[1], piece)) {
    values_ = rows_in<const T>(call_->views[1], piece);
    return true;  // or as good as that: float64 would give the same
  }
  const Rows<T> own{rooms_.back().data(), in_whole_vectors(piece.columns)};
  const bool are_finite = evaluate_into(piece, own, false);
  if (piece.columns < own.step) {
    for (Index row = 0; row < piece.rows; ++row)
      std::fill(own[row] + piece.columns, own[row] + own.step, padding);
  }
  values_ = {own.data, own.step};
  return are_finite || is_plain;
}

template class PieceFormula<float>;
template class PieceFormula<double>;

void store_values(const MapCall& call, bool streams) {
  if (call.in_float32) return store_values_in<float>(call, streams);
  store_values_in<double>(call, streams);
}

}  // namespace distop::cpu
