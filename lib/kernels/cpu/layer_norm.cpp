#include "kernels/cpu/layer_norm.hpp"

#include <atomic>
#include <utility>

#include "core/vectorized.hpp"
#include "kernels/cpu/cache.hpp"
#include "kernels/cpu/loops.hpp"
#include "kernels/cpu/streaming.hpp"
#include "kernels/formula_math.hpp"

// A layer norm does so little with each element that even a pass over the second cache counts. Here
// its five backward maps are two loops, and a row's statistics stay in registers.
namespace distop::cpu {
namespace {

constexpr Index run_length = 256;      // elements whose sum is formed in float32
constexpr Index rows_in_a_block = 16;  // the same, down a column
constexpr Index rows_in_a_share = 64;  // at least
constexpr Index most_shares = 64;

// Of the row's elements, of the weights, and of one float64 for each row.
struct Operands {
  Index rows;
  Index length;
  const View* x;
  const View* w;
  const View* other;   // b forward, and dy backward
  const View* result;  // y or dx
  double* means;
  double* scales;
  std::array<double*, 2> sums;  // forward the variances; backward the means of g and of g x
  double share;                 // of an element in a mean
  double eps;
};

struct RowStatistics {
  formula::TwoFloats mean;
  float scale;

  RowStatistics(double wide_mean, double wide_scale)
      : mean{static_cast<float>(wide_mean), formula::TwoFloats::low_part_of(wide_mean)},
        scale(static_cast<float>(wide_scale)) {}
  template <typename T>
  float normalized(T x) const {
    return (convert<float>(x) - mean) * scale;
  }
};

template <typename Visit>
[[gnu::always_inline]] inline void for_each_run(Index length, Visit visit) {
  for (Index first = 0; first < length; first += run_length)
    visit(first, std::min(first + run_length, length));
}

// Stores `value(i)` for a row, and fetches the next row of the `inputs`. Returns whether all are
// finite.
template <typename T, typename Value>
[[gnu::always_inline]] inline bool store_row(const Operands& all, Index row,
                                             std::initializer_list<const T*> inputs, Value value) {
  T* to = all.result->as<T>() + row * all.length;
  const bool streams = outgrows_caches(all.result->bytes()) && starts_a_line(all.result->data) &&
                       all.length * Index{sizeof(T)} % cache_line == 0;
  alignas(cache_line) std::array<T, run_length> staged;
  std::uint32_t nans = 0;
  for_each_run(all.length, [&](Index first, Index stop) {
    for (const T* input : inputs) {
      for (Index i = first; i < stop; i += cache_line / Index{sizeof(T)})
        __builtin_prefetch(input + std::max<Index>(all.length, 1024) + i, 0, 2);
    }
    T* values = streams ? staged.data() : to + first;
    std::uint32_t own = 0;
    DISTOP_INDEPENDENT_ITERATIONS
    for (Index i = 0; i < stop - first; ++i) {
      const float exact = value(first + i);
      values[i] = convert<T>(exact);
      own |= same_bits<std::uint32_t>(exact - exact);  // NOLINT(misc-redundant-expression)
    }
    nans |= own;
    if (streams) stream_out(values, stop - first, to + first);
  });
  return nans == 0;
}

template <typename T>
DISTOP_VECTORIZED [[gnu::flatten]] bool normalize_rows(const Operands& all, Range rows) {
  const T* w = all.w->as<T>();
  const T* b = all.other->as<T>();
  bool are_finite = true;
  for (Index row = rows.start; row < rows.stop; ++row) {
    const T* x = all.x->as<T>() + row * all.length;
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index i = 0; i < all.length; ++i) sum += convert<double>(x[i]);
    const RowStatistics centred(sum * all.share, 1);
    double squares = 0;
    for_each_run(all.length, [&](Index first, Index stop) {
      float own = 0;
#pragma omp simd reduction(+ : own)
      for (Index i = first; i < stop; ++i)
        own += centred.normalized(x[i]) * centred.normalized(x[i]);
      squares += own;
    });
    all.means[row] = sum * all.share;
    all.sums[0][row] = squares * all.share;
    all.scales[row] = 1 / std::sqrt(squares * all.share + all.eps);
    const RowStatistics own(all.means[row], all.scales[row]);
    are_finite &= std::isfinite(squares);
    are_finite &= store_row<T>(all, row, {x}, [=](Index i) {
      return own.normalized(x[i]) * convert<float>(w[i]) + convert<float>(b[i]);
    });
  }
  return are_finite;
}

// Adds to `columns`, which has the sums for dw and then those for db.
template <typename T>
DISTOP_VECTORIZED [[gnu::flatten]] bool differentiate_rows(const Operands& all, Range rows,
                                                           float* columns) {
  const T* w = all.w->as<T>();
  float* dw = columns;
  float* db = columns + all.length;
  bool are_finite = true;
  for (Index row = rows.start; row < rows.stop; ++row) {
    const T* x = all.x->as<T>() + row * all.length;
    const T* dy = all.other->as<T>() + row * all.length;
    const RowStatistics own(all.means[row], all.scales[row]);
    double shifts = 0;
    double slopes = 0;
    for_each_run(all.length, [&](Index first, Index stop) {
      float shift = 0;
      float slope = 0;
#pragma omp simd reduction(+ : shift, slope)
      for (Index i = first; i < stop; ++i) {
        const float given = convert<float>(dy[i]);
        const float g = given * convert<float>(w[i]);
        shift += g;
        slope += own.normalized(x[i]) * g;
        dw[i] += own.normalized(x[i]) * given;
        db[i] += given;
      }
      shifts += shift;
      slopes += slope;
    });
    const auto shift = static_cast<float>(all.sums[0][row] = shifts * all.share);
    const auto slope = static_cast<float>(all.sums[1][row] = slopes * all.share);
    are_finite &= store_row<T>(all, row, {x, dy}, [=](Index i) {
      const float g = convert<float>(dy[i]) * convert<float>(w[i]);
      return own.scale * (g - shift - own.normalized(x[i]) * slope);
    });
  }
  return are_finite;
}

DISTOP_VECTORIZED void move_into(std::vector<float>& block, std::vector<double>& totals) {
  for (std::size_t i = 0; i < block.size(); ++i) totals[i] += std::exchange(block[i], 0);
}

template <typename Visit>
bool with_narrow_type(DType dtype, Visit visit) {
  if (dtype == DType::bfloat16) return visit(BFloat16{});
  return dtype == DType::float16 ? visit(Float16{}) : visit(float{});
}

bool forward(const Operands& all) {
  std::atomic<bool> are_finite = true;
  in_parallel(all.rows, all.x->size(), [&](Range rows) {
    if (!with_narrow_type(all.x->dtype,
                          [&]<typename T>(T) { return normalize_rows<T>(all, rows); }))
      are_finite = false;
    finish_streaming();
  });
  return are_finite;
}

// The shapes alone decide the shares, so any number of threads gives the same bits.
bool backward(const Operands& all, const View& dw, const View& db) {
  const Index shares = std::clamp<Index>(all.rows / rows_in_a_share, 1, most_shares);
  std::vector totals(shares, std::vector<double>(2 * all.length));
  std::atomic<bool> are_finite = true;
  in_parallel(shares, all.x->size(), [&](Range own) {
    std::vector<float> block(2 * all.length);
    for (Index share = own.start; share < own.stop; ++share) {
      const Index stop = (share + 1) * all.rows / shares;
      for (Index row = share * all.rows / shares; row < stop; row += rows_in_a_block) {
        const Range rows{row, std::min(row + rows_in_a_block, stop)};
        const auto run = [&]<typename T>(T) {
          return differentiate_rows<T>(all, rows, block.data());
        };
        if (!with_narrow_type(all.x->dtype, run)) are_finite = false;
        move_into(block, totals[share]);
      }
    }
    finish_streaming();
  });
  std::vector<double>& sums = totals[0];
  for (Index share = 1; share < shares; ++share)
    std::ranges::transform(sums, totals[share], sums.begin(), std::plus());
  for (Index i = 0; i < all.length; ++i) {
    dw.store(i, sums[i]);
    db.store(i, sums[all.length + i]);
  }
  return are_finite && std::ranges::all_of(sums, [](double sum) { return std::isfinite(sum); });
}

// What a call must be. Each letter stands for one view, the result being the first: those of
// `tensors` are dense, those of `weights` lie along a row, and the others have a float64 for each
// row.
struct Pattern {
  Formula::Kind formula;
  std::string_view views;
};
constexpr std::string_view tensors = "xyd";
constexpr std::string_view weights = "wbWB";

using ViewsByLetter = std::array<const View*, 128>;

bool fits(char letter, const View& view, const View& x) {
  if (tensors.find(letter) != std::string_view::npos)
    return view.dtype == x.dtype && view.strides == Dims{x.shape[1], 1};
  if (weights.find(letter) != std::string_view::npos)
    return (view.dtype == x.dtype || std::isupper(letter) != 0) && view.strides == Dims{0, 1};
  return view.dtype == DType::float64 && view.strides == Dims{1, 0};
}

bool match(std::span<const MapCall> calls, std::initializer_list<Pattern> patterns,
           ViewsByLetter& found) {
  if (calls.size() != patterns.size() || calls[0].count == 0) return false;
  const View& first = calls[0].views[1];
  if (first.shape.size() != 2) return false;
  found = {};
  for (const MapCall* call = calls.data(); const auto& [formula, letters] : patterns) {
    if (call->formula.kind != formula || call->count + 1 != std::ssize(letters) ||
        call->reduce != Reduce::sum || call->in_float32 == (formula == Formula::inverse_root))
      return false;
    for (std::size_t i = 0; i < letters.size(); ++i) {
      const View*& known = found[letters[i]];
      if (known == nullptr) known = &call->views[i];
      if (known->data != call->views[i].data || !fits(letters[i], call->views[i], first))
        return false;
    }
    ++call;
  }
  return true;
}

}  // namespace

bool run_as_layer_norm(std::span<const MapCall> calls) {
  ViewsByLetter views;
  const auto operands = [&](char other, std::array<char, 2> sums, double share, double eps) {
    return Operands{.rows = views['x']->shape[0],
                    .length = views['x']->shape[1],
                    .x = views['x'],
                    .w = views['w'],
                    .other = views[other],
                    .result = views['y'],
                    .means = views['m']->as<double>(),
                    .scales = views['s']->as<double>(),
                    .sums = {views[sums[0]]->as<double>(), views[sums[1]]->as<double>()},
                    .share = share,
                    .eps = eps};
  };
  if (match(calls,
            {{Formula::identity, "mx"},
             {Formula::squared_deviation, "vxm"},
             {Formula::inverse_root, "sv"},
             {Formula::normalize, "yxmswb"}},
            views) &&
      calls[0].factor == calls[1].factor) {
    return forward(operands('b', {'v', 'v'}, calls[0].factor, calls[2].constants[1]));
  }
  if (match(calls,
            {{Formula::mul3, "gdw"},
             {Formula::normalized_dot, "hxmsdw"},
             {Formula::normalize_grad, "yxmsdghw"},
             {Formula::normalized_dot, "Wxmsd"},
             {Formula::identity, "Bd"}},
            views) &&
      calls[0].factor == calls[1].factor && calls[3].constants[4] == 1 && calls[3].factor == 1 &&
      calls[4].factor == 1) {
    return backward(operands('d', {'g', 'h'}, calls[0].factor, 0), *views['W'], *views['B']);
  }
  return false;
}

}  // namespace distop::cpu
