#include "kernels/cpu/pieces.hpp"

#include "core/vectorized.hpp"
#include "kernels/formula_table.hpp"

namespace distop::cpu {
namespace {

// Adding one of these changes no number.
template <typename T>
alignas(cache_line) constexpr auto negative_zeros = [] {
  std::array<T, longest_run> zeros{};
  zeros.fill(T{-0.0});
  return zeros;
}();

// Calls `visit(row, column, count, value)` for each run, with `value(j)` as the formula at its j.
template <typename T, typename Function, typename Visit>
[[gnu::always_inline]] inline void for_each_run_of(const typename PieceFormula<T>::Task& task,
                                                   Visit visit) {
  using Traits = formula::Traits<Function>;
  std::array<const T*, Traits::arity + (Traits::takes_two_floats ? 1 : 0)> arguments;
  for (Index row = 0; row < task.rows; ++row) {
    for (Index column = 0; column < task.columns; column += longest_run) {
      for (std::size_t i = 0; i < arguments.size(); ++i)
        arguments[i] = task.arguments[i].rows[row] + (column & task.arguments[i].mask);
      visit(row, column, in_whole_vectors(std::min(longest_run, task.columns - column)),
            [&](Index j) {
              return formula::call(Function(), [&](int i) { return arguments[i][j]; });
            });
    }
  }
}

template <typename T, typename Function>
DISTOP_VECTORIZED [[gnu::flatten]] bool evaluate_task(const typename PieceFormula<T>::Task& task) {
  BitsOf<T> nans = 0;
  for_each_run_of<T, Function>(task, [&](Index row, Index column, Index count, auto value_at) {
    for (int i = 0; i < task.fetched_count; ++i)
      prefetch_after<longest_run>(task.fetched[i][row] + column);
    for (int i = 0; i < task.narrow_count; ++i)
      prefetch_after<longest_run, piece_size * sizeof(std::uint16_t)>(task.narrow[i][row] + column);
    T* result = task.results[row] + (task.fold == Fold::runs ? 0 : column);
    const bool adds =
        (task.fold == Fold::runs && column > 0) || (task.fold == Fold::rows && row > 0);
    const T* earlier = adds ? result : negative_zeros<T>.data();
    DISTOP_INDEPENDENT_ITERATIONS
#pragma GCC unroll 1
    for (Index j = 0; j < count; ++j) {
      const T value = value_at(j) + earlier[j];
      result[j] = value;
      nans |= same_bits<BitsOf<T>>(value - value);  // NOLINT(misc-redundant-expression)
    }
  });
  return nans == 0;
}

template <typename T, typename Function>
DISTOP_VECTORIZED [[gnu::flatten]] bool stream_task(const typename PieceFormula<T>::Task& task) {
  std::array<const T*, std::min(formula::Traits<Function>::arity, most_fetched)> fetched;
  VectorWriter<T> writer(/*streams=*/true);
  for_each_run_of<T, Function>(task, [&](Index row, Index column, Index count, auto value_at) {
    for (std::size_t i = 0; i < fetched.size(); ++i) fetched[i] = task.fetched[i][row] + column;
    writer.write(task.results[row] + column, count, fetched, value_at);
  });
  return writer.all_were_finite();
}

// Formula::softmax where a row has one logsumexp and one factor. Each call of the library costs the
// saving of all vectors in use, and this loop has few.
DISTOP_VECTORIZED [[gnu::flatten]] bool weigh_task(const PieceFormula<float>::Task& task,
                                                   bool streams) {
  VectorWriter<float> writer(streams);
  for (Index row = 0; row < task.rows; ++row) {
    const auto of_row = [&](int i) { return *task.arguments[i].rows[row]; };
    const formula::TwoFloats logsumexp{.high = of_row(1), .low = of_row(3)};
    const float factor = of_row(2);
    const float* x = task.arguments[0].rows[row];
    writer.write(task.results[row], in_whole_vectors(task.columns), std::array{x},
                 [=](Index j) { return formula::softmax(x[j], logsumexp) * factor; });
  }
  return writer.all_were_finite();
}

// Null if it has no form in T.
template <typename T>
auto function_of(Formula which, bool streams) {
  bool (*chosen)(const typename PieceFormula<T>::Task&) = nullptr;
  with_formula<T>(which, [&]<typename Function>(Function) {
    chosen = streams ? stream_task<T, Function> : evaluate_task<T, Function>;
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
  const Index padded = in_whole_vectors(columns);
  for (Index row = 0; row < rows; ++row) {
    const From* __restrict source = from[row];
    T* __restrict target = to[row];
    const T first = converted(*source);
    for (Index i = stride == 0 ? 0 : padded - vector_length; i < padded; ++i) target[i] = first;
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
  std::array<double, piece_size> room;
  const Rows<double> wide{room.data(), in_whole_vectors(piece.columns)};
  PieceFormula<double>(call).evaluate_into(piece, wide, false);
  for (Index row = 0; row < piece.rows; ++row) {
    for (Index i = 0; i < piece.columns; ++i) {
      float& value = values[row][i];
      value = std::isfinite(value) ? value : static_cast<float>(wide[row][i]);
    }
  }
}

template <typename T>
void store_values_in(const MapCall& call, bool streams) {
  const View& result = call.views[0];
  const bool overwrites_argument = call.reads(result);
  PieceFormula<T> formula(call);
  alignas(64) std::array<T, piece_size> room;
  for_each_piece(call, [&](const Piece& piece) {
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
    : call_(&call), function_(function_of<T>(call.formula, /*streams=*/false)) {
  const int arity = formula::arity_of(call.formula);
  if (std::is_same_v<T, float> && formula::takes_two_floats(call.formula)) low_part_ = arity;
  DISTOP_ASSERT(function_ != nullptr, "a formula has no form for its arithmetic");
  DISTOP_ASSERT(low_part_ == 0 || call.count > formula::precise_argument,
                "a precise argument is a constant");
  const Index run = std::min(in_whole_vectors(call.shape().back()), longest_run);
  for (int i = call.count; i < arity; ++i) {
    std::fill_n(rooms_[i].begin(), run, static_cast<T>(call.constants[i]));
    task_.arguments[i] = {.rows = {rooms_[i].data(), 0}, .mask = 0};
  }
}

template <typename T>
typename PieceFormula<T>::Argument PieceFormula<T>::load(const View& view, const Piece& piece,
                                                         Room& room, bool low_part) {
  if (!low_part && lies_in_vectors<T>(view, piece)) return {rows_in<const T>(view, piece), -1};
  const Index stride = view.strides.back();
  const Index columns = stride == 0 ? std::min(piece.columns, longest_run) : piece.columns;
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
void PieceFormula<T>::choose_fetched(const Piece& piece) {
  // A streaming loop fetches a fixed number, so the places that stay free name the rooms.
  task_.fetched.fill({rooms_[0].data(), 0});
  task_.fetched_count = 0;
  for (int i = 0; i < call_->count && task_.fetched_count < most_fetched; ++i) {
    const Rows<const T> rows = task_.arguments[i].rows;
    if (rows.data != rooms_[i].data()) task_.fetched[task_.fetched_count++] = rows;
  }
  // The result too: it is not streamed, so storing it reads its lines.
  task_.narrow_count = 0;
  for (int i = 0; i <= call_->count && task_.narrow_count < std::ssize(task_.narrow); ++i) {
    const View& view = call_->views[i];
    if (is_16_bit(view.dtype) && view.strides.back() == 1)
      task_.narrow[task_.narrow_count++] = rows_in<const std::uint16_t>(view, piece);
  }
}

template <typename T>
bool PieceFormula<T>::run(const Piece& piece, Rows<T> results, Fold fold, bool streams) {
  for (int i = 0; i < call_->count; ++i)
    task_.arguments[i] = load(call_->views[i + 1], piece, rooms_[i], false);
  choose_fetched(piece);
  if (low_part_ != 0) {
    const View& precise = call_->views[formula::precise_argument + 1];
    task_.arguments[low_part_] = load(precise, piece, rooms_[low_part_], true);
  }
  task_.results = results;
  task_.rows = piece.rows;
  task_.columns = piece.columns;
  task_.fold = fold;
  if constexpr (std::is_same_v<T, float>) {
    const auto varies = [&](int i) { return task_.arguments[i].mask != 0; };
    if (call_->formula.kind == Formula::softmax && fold == Fold::nothing &&
        task_.narrow_count == 0 && varies(0) && !varies(1) && !varies(2))
      return weigh_task(task_, streams);
  }
  if (streams) return function_of<T>(call_->formula, streams)(task_);
  return function_(task_);
}

template <typename T>
bool PieceFormula<T>::evaluate_into(const Piece& piece, Rows<T> results, bool streams) {
  const bool fills_lines =
      starts_a_line(results.data) && (piece.rows == 1 || results.step % vector_length == 0);
  return run(piece, results, Fold::nothing, streams && fills_lines);
}

template <typename T>
Terms<T> PieceFormula<T>::terms_of(const Piece& piece) {
  const MapCall& call = *call_;
  const bool is_plain = call.formula.kind == Formula::identity;
  if (is_plain && call.count == 1 && lies_in_vectors<T>(call.views[1], piece))
    return {rows_in<const T>(call.views[1], piece), piece.rows, piece.columns, true};

  // Plain data is not folded, so that its sum is as good as exact.
  const int last = call.shape().size() - 1;
  Fold fold = Fold::nothing;
  if (!is_plain && call.reduce == Reduce::sum) {
    if (call.reduces(last - 1) && !call.reduces(last)) fold = Fold::rows;
    if (call.reduces(last)) fold = Fold::runs;
  }
  const Index rows = fold == Fold::rows ? 1 : piece.rows;
  const Index columns = fold == Fold::runs ? std::min(piece.columns, longest_run) : piece.columns;
  const Index padded = in_whole_vectors(columns);
  const Rows<T> own{rooms_.back().data(), fold == Fold::rows ? 0 : padded};
  const bool are_finite = run(piece, own, fold, false);
  for (Index row = 0; row < rows && columns < padded; ++row)
    std::fill(own[row] + columns, own[row] + padded, static_cast<T>(neutral_of(call.reduce)));
  return {{own.data, own.step}, rows, columns, are_finite || is_plain};
}

template class PieceFormula<float>;
template class PieceFormula<double>;

void store_values(const MapCall& call, bool streams) {
  if (call.in_float32) return store_values_in<float>(call, streams);
  store_values_in<double>(call, streams);
}

}  // namespace distop::cpu
