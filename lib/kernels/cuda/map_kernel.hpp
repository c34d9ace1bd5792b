#pragma once

#include "kernels/calls.hpp"
#include "kernels/cuda/launch.hpp"
#include "kernels/formula_table.hpp"

// The kernel of every map, copy, fill and reduction. It is compiled for each arithmetic and each
// number of arguments. Dtypes and the formula are chosen once for a run, the same way in all
// threads.
//
// Runs lie along one dimension. The lanes of a team interleave theirs, so that neighbouring threads
// read neighbouring elements. With 4 lanes and runs of 2:
//
//   elements   0 1 2 3 4 5 6 7 | 8 9 ...
//   lane       0 1 2 3 0 1 2 3 | 0 1 ...
//   segment    0               | 1
//
// Where runs lie across the rows, a team has one lane, and neighbouring teams take neighbouring
// columns. A *step* is one segment at one index of the other reduced dimensions. A result's steps
// are dealt to its *parts*, each of which is a team.
namespace distop::cuda {

struct Walk {
  Dims extents;  // of the other dimensions: first the kept, then the reduced
  Index length;  // of the runs' dimension
  Index segments;
  int lanes;
  Index results;
  Index rows_per_result;
  Index parts;
  bool parts_are_neighbours;
};

struct WalkedView {
  std::byte* data = nullptr;  // null for a constant
  DType dtype = DType::float64;
  Dims strides;      // by the walk's extents
  Index stride = 0;  // along the runs
  double constant = 0;

  DISTOP_SHARED double load(Index offset) const {
    if (data == nullptr) return constant;
    return with_type(dtype, [&]<typename Stored>(Stored) {
      return convert<double>(reinterpret_cast<const Stored*>(data)[offset]);
    });
  }
  DISTOP_SHARED void store(Index offset, double value) const {
    with_type(dtype, [&]<typename Stored>(Stored) {
      reinterpret_cast<Stored*>(data)[offset] = convert<Stored>(value);
    });
  }
};

template <typename T, int Arity>
struct MapKernel {
  static constexpr int run = run_length<T>;
  static constexpr int result = Arity;  // its place among the views
  static constexpr bool is_narrow = std::is_same_v<T, float>;
  using Run = std::array<T, run>;
  using Bits = std::conditional_t<is_narrow, std::uint32_t, std::uint64_t>;
  using Offsets = std::array<Index, Arity + 1>;

  Formula formula;
  bool reduces;
  Reduce reduction;
  double factor;
  Walk walk;
  std::array<WalkedView, Arity + 1> views;
  double* partials;  // by team, if a result has several parts

  DISTOP_SHARED bool combines() const { return reduces; }
  // In float32, only a formula of one argument has other reductions than the sum.
  DISTOP_SHARED Reduce reduce() const { return is_narrow && Arity > 1 ? Reduce::sum : reduction; }

  DISTOP_SHARED Accumulator part(Index team, int lane) const {
    Digits of_team{team};
    const Index inner = of_team.next(walk.parts_are_neighbours ? walk.parts : walk.results);
    const Index own_result = walk.parts_are_neighbours ? of_team.rest : inner;
    const Index first_step = walk.parts_are_neighbours ? inner : of_team.rest;
    Accumulator total = Accumulator::neutral(reduce());
    for (Index step = first_step; step < walk.rows_per_result * walk.segments; step += walk.parts) {
      Digits of_step{step};
      const Index first = of_step.next(walk.segments) * walk.lanes * run + lane;
      if (first < walk.length)
        take_run(own_result * walk.rows_per_result + of_step.rest, first, total);
    }
    return total;
  }

  DISTOP_SHARED void finish(Index team, Accumulator total) const {
    const double value = total.result(reduce()) * factor;
    if (partials != nullptr) {
      partials[team] = value;
    } else {
      views[result].store(offsets_of(team * walk.rows_per_result, 0)[result], value);
    }
  }

 private:
  DISTOP_SHARED Offsets offsets_of(Index row, Index place) const {
    Offsets offsets;
    unrolled<Arity + 1>([&](int i) { offsets[i] = place * views[i].stride; });
    Digits digits{row};
    for (int d = walk.extents.size() - 1; d >= 0; --d) {
      const Index index = digits.next(walk.extents[d]);
      unrolled<Arity + 1>([&](int i) { offsets[i] += index * views[i].strides[d]; });
    }
    return offsets;
  }

  DISTOP_SHARED static bool is_fetched(const WalkedView& view) {
    return view.stride != 0 && !is_integer(view.dtype) && size_of(view.dtype) <= Index{sizeof(T)};
  }

  // Nothing here waits for a load, so those of all arguments overlap.
  DISTOP_SHARED void fetch(const WalkedView& view, Index offset, int count, Run& bits) const {
    const auto fetch_as = [&]<typename Word>(Word) {
      const Word* first = reinterpret_cast<const Word*>(view.data) + offset;
      const Index gap = view.stride * walk.lanes;
      unrolled<run>(
          [&](int k) { bits[k] = same_bits<T>(Bits{k < count ? first[k * gap] : Word{0}}); });
    };
    if (!is_fetched(view)) return;
    if (size_of(view.dtype) == 2) return fetch_as(std::uint16_t{});
    if (size_of(view.dtype) == 4) return fetch_as(std::uint32_t{});
    if constexpr (!is_narrow) fetch_as(std::uint64_t{});
  }

  // Turns fetched bits into numbers, and loads what was not fetched. `low` may be null.
  DISTOP_SHARED void decode(const WalkedView& view, Index offset, int count, Run& values,
                            Run* low) const {
    const auto decode_as = [&]<typename Stored, typename Word>(Stored, Word) {
      unrolled<run>([&](int k) {
        values[k] = convert<T>(same_bits<Stored>(static_cast<Word>(same_bits<Bits>(values[k]))));
      });
    };
    const auto set = [&](int k, double value) {
      values[k] = static_cast<T>(value);
      if (low != nullptr) (*low)[k] = formula::TwoFloats::low_part_of(value);
    };
    if (view.stride == 0) {
      const double value = view.load(offset);
      unrolled<run>([&](int k) { set(k, value); });
    } else if (!is_fetched(view)) {
      with_type(view.dtype, [&]<typename Stored>(Stored) {
        const Stored* first = reinterpret_cast<const Stored*>(view.data) + offset;
        if constexpr (std::is_integral_v<Stored> || sizeof(Stored) > sizeof(T)) {
          unrolled<run>([&](int k) {
            set(k, k < count ? convert<double>(first[k * view.stride * walk.lanes]) : 0);
          });
        }
      });
    } else if (view.dtype == DType::float16) {
      decode_as(Float16{}, std::uint16_t{});
    } else if (view.dtype == DType::bfloat16) {
      decode_as(BFloat16{}, std::uint16_t{});
    } else if (view.dtype == DType::float32) {
      decode_as(float{}, std::uint32_t{});
    }
  }

  DISTOP_SHARED Run evaluate(const Offsets& offsets, int count) const {
    std::array<Run, Arity + 1> arguments{};  // the last has the low parts of a precise one
    unrolled<Arity>([&](int i) { fetch(views[i], offsets[i], count, arguments[i]); });
    unrolled<Arity>([&](int i) {
      const bool is_precise = is_narrow && i == formula::precise_argument;
      decode(views[i], offsets[i], count, arguments[i], is_precise ? &arguments[Arity] : nullptr);
    });
    Run values{};
    with_formula<T>(formula, [&]<typename Function>(Function function) {
      if constexpr (formula::Traits<Function>::arity == Arity) {
        unrolled<run>([&](int k) {
          values[k] = formula::call(function, [&](int i) { return arguments[i][k]; });
        });
      }
    });
    return values;
  }

  // For an element that is not finite in float32.
  DISTOP_SHARED double evaluate_wide(const Offsets& offsets) const {
    std::array<double, Arity> arguments;
    unrolled<Arity>([&](int i) { arguments[i] = views[i].load(offsets[i]); });
    double value = 0;
    with_formula<double, /*Wide=*/false>(formula, [&]<typename Function>(Function function) {
      if constexpr (formula::Traits<Function>::arity == Arity)
        value = formula::call(function, [&](int i) { return arguments[i]; });
    });
    return value;
  }

  // `chosen` has a bit for each element.
  DISTOP_SHARED void store(Index offset, const Run& values, unsigned chosen) const {
    const WalkedView& view = views[result];
    const Index gap = view.stride * walk.lanes;
    with_type(view.dtype, [&]<typename Stored>(Stored) {
      if constexpr (!is_narrow || is_16_bit_type<Stored> || std::is_same_v<Stored, float>) {
        Stored* first = reinterpret_cast<Stored*>(view.data) + offset;
        unrolled<run>([&](int k) {
          if ((chosen >> k & 1U) != 0) first[k * gap] = convert<Stored>(values[k]);
        });
      }
    });
  }

  DISTOP_SHARED Accumulator total_of(Run values, unsigned chosen) const {
    const Reduce how = reduce();
    unrolled<run>([&](int k) {
      if ((chosen >> k & 1U) == 0) values[k] = static_cast<T>(neutral_of(how));
    });
    if (how == Reduce::sum) {
      double sum = 0;
      unrolled<run>([&](int k) { sum += values[k]; });
      return {sum, 0};
    }
    T extreme = values[0];
    unrolled<run>([&](int k) {
      const bool is_beyond = how == Reduce::min ? values[k] < extreme : values[k] > extreme;
      if (is_beyond || std::isnan(values[k])) extreme = values[k];
    });
    if (how != Reduce::logsumexp || !std::isfinite(extreme)) return {extreme, 1};
    T weight = 0;
    unrolled<run>([&](int k) { weight += std::exp(values[k] - extreme); });
    return {extreme, weight};
  }

  DISTOP_SHARED void take_run(Index row, Index first, Accumulator& total) const {
    const Index left = walk.length - first;
    const int count =
        left > (run - 1) * walk.lanes ? run : (static_cast<int>(left) - 1) / walk.lanes + 1;
    const Offsets offsets = offsets_of(row, first);
    const Run values = evaluate(offsets, count);
    const unsigned all = (1U << count) - 1;
    unsigned doubtful = 0;
    if (is_narrow && formula.kind != Formula::identity)
      unrolled<run>([&](int k) { doubtful |= std::isfinite(values[k]) ? 0 : all & (1U << k); });
    if (reduces) {
      total.include(reduce(), total_of(values, all & ~doubtful));
    } else {
      store(offsets[result], values, all & ~doubtful);
    }
    if constexpr (is_narrow) mend(row, first, doubtful, total);
  }

  DISTOP_SHARED void mend(Index row, Index first, unsigned doubtful, Accumulator& total) const {
    for (int k = 0; doubtful != 0; ++k, doubtful >>= 1) {
      if ((doubtful & 1U) == 0) continue;
      const Offsets own = offsets_of(row, first + k * walk.lanes);
      const double value = evaluate_wide(own);
      if (reduces) {
        total.include(reduce(), {value, 1});
      } else {
        views[result].store(own[result], value);
      }
    }
  }
};

}  // namespace distop::cuda
