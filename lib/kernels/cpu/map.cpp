#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/loops.hpp"
#include "kernels/cpu/vector_math.hpp"

// Rows are widened to float64 in pieces that stay in the cache. So each formula is compiled once,
// not once for each mix of dtypes, and long sums lose nothing.
namespace distop::cpu {
namespace {

constexpr Index piece = 256;
using Piece = std::array<double, piece>;
using Arguments = std::array<Piece, max_arguments>;

template <typename From, typename To>
DISTOP_VECTORIZED void convert_row(const From* from, Index from_step, To* to, Index to_step,
                                   Index n) {
  if (from_step == 1 && to_step == 1) {
    for (Index i = 0; i < n; ++i) to[i] = convert<To>(from[i]);
  } else if (from_step == 0 && to_step == 1) {
    std::fill_n(to, n, convert<To>(*from));
  } else {
    for (Index i = 0; i < n; ++i) to[i * to_step] = convert<To>(from[i * from_step]);
  }
}

template <typename Function>
DISTOP_VECTORIZED [[gnu::flatten]] void evaluate_piece(const Arguments& arguments,
                                                       double* __restrict results, Index n) {
  for (Index i = 0; i < in_whole_vectors(n); ++i)
    results[i] = formula::call(Function(), [&](int argument) { return arguments[argument][i]; });
}

using PieceFunction = void (*)(const Arguments& arguments, double* results, Index n);

PieceFunction piece_function_of(Formula formula) {
  PieceFunction chosen = nullptr;
  with_formula(formula, [&]<typename Function>(Function) { chosen = evaluate_piece<Function>; });
  return chosen;
}

// In a fixed number of lanes, so that every instruction set gives the same bits.
DISTOP_VECTORIZED double sum_of(const double* terms, Index n) {
  constexpr Index lanes = 16;
  std::array<double, lanes> sums{};
  Index i = 0;
  for (; i + lanes <= n; i += lanes) {
    for (Index lane = 0; lane < lanes; ++lane) sums[lane] += terms[i + lane];
  }
  double total = 0;
  if (n >= lanes) {
    for (const double sum : sums) total += sum;
  }
  for (; i < n; ++i) total += terms[i];
  return total;
}

// With a sign of -1, the least. A NaN beats all others.
DISTOP_VECTORIZED double extreme_of(const double* terms, Index n, double sign) {
  double largest = -HUGE_VAL;
  double nans = 0;
#pragma omp simd reduction(max : largest) reduction(+ : nans)
  for (Index i = 0; i < n; ++i) {
    const double term = sign * terms[i];
    largest = term > largest ? term : largest;
    nans += std::isnan(term) ? 1 : 0;
  }
  return nans > 0 ? NAN : sign * largest;
}

DISTOP_VECTORIZED void exponentiate(double* values, Index n) {
  std::fill(values + n, values + in_whole_vectors(n), 0);
  for (Index i = 0; i < in_whole_vectors(n); ++i) values[i] = std::exp(values[i]);
}

// Equal infinities are no distance apart.
double distance_below(double term, double largest) { return term == largest ? 0 : term - largest; }

// All terms go into one total.
DISTOP_VECTORIZED void include_all(Reduce reduce, const double* terms, Index n,
                                   Accumulator& total) {
  if (reduce == Reduce::sum) return total.include(reduce, sum_of(terms, n));
  const double extreme = extreme_of(terms, n, reduce == Reduce::min ? -1 : 1);
  if (reduce != Reduce::logsumexp) return total.include(reduce, extreme);
  alignas(64) Piece weights;
  for (Index i = 0; i < n; ++i) weights[i] = distance_below(terms[i], extreme);
  exponentiate(weights.data(), n);
  total.include(reduce, Accumulator{extreme, sum_of(weights.data(), n)});
}

// Each term goes into a total of its own.
DISTOP_VECTORIZED void include_each(Reduce reduce, const double* terms, Index n,
                                    Accumulator* totals) {
  if (reduce == Reduce::sum) {
    for (Index i = 0; i < n; ++i) totals[i].value += terms[i];
    return;
  }
  const double sign = reduce == Reduce::min ? -1 : 1;
  if (reduce == Reduce::logsumexp) {
    alignas(64) Piece ratios;
    for (Index i = 0; i < n; ++i) ratios[i] = -std::fabs(distance_below(terms[i], totals[i].value));
    exponentiate(ratios.data(), n);
    for (Index i = 0; i < n; ++i) {
      double& weight = totals[i].weight;
      weight = terms[i] > totals[i].value ? weight * ratios[i] + 1 : weight + ratios[i];
    }
  }
  for (Index i = 0; i < n; ++i) {
    double& value = totals[i].value;
    value = std::isnan(terms[i]) || sign * terms[i] > sign * value ? terms[i] : value;
  }
}

// Calls `use(index, values, length)` with the formula's values on each piece of `elements`.
template <typename Use>
void for_each_piece(const MapCall& call, Range elements, Use use) {
  const PieceFunction evaluate = piece_function_of(call.formula);
  const Dims& shape = call.views[0].shape;
  alignas(64) Arguments arguments;
  alignas(64) Piece values;
  const Index longest = in_whole_vectors(std::min(piece, shape.back()));
  for (int i = 0; i < max_arguments; ++i)
    std::fill_n(arguments[i].begin(), longest, i < call.count ? 1 : call.constants[i]);
  for_each_row(shape, elements, piece, [&](const Dims& index, Index length) {
    for (int i = 0; i < call.count; ++i) {
      const View& view = call.views[i + 1];
      with_type(view.dtype, [&]<typename T>(T) {
        convert_row(view.as<T>() + dot(index, view.strides), view.strides.back(),
                    arguments[i].data(), 1, length);
      });
    }
    if (call.formula.kind == Formula::identity) return use(index, arguments[0].data(), length);
    evaluate(arguments, values.data(), length);
    use(index, values.data(), length);
  });
}

void reduce(const MapCall& call, const Dims& kept_shape) {
  const View& result = call.views[0];
  Dims strides = row_major_strides(kept_shape);
  for (int d = 0; d < strides.size(); ++d) strides[d] *= result.strides[d] == 0 ? 0 : 1;
  std::vector totals(volume(kept_shape), Accumulator::neutral(call.reduce));
  for_each_piece(call, {0, result.size()}, [&](const Dims& index, const double* terms, Index n) {
    Accumulator* total = &totals[dot(index, strides)];
    if (strides.back() == 0) return include_all(call.reduce, terms, n, *total);
    include_each(call.reduce, terms, n, total);
  });
  for_each_index(kept_shape, [&](const Dims& index) {
    result.store(dot(index, result.strides), totals[dot(index, strides)].result(call.reduce));
  });
}

}  // namespace

void map(const MapCall& call) {
  const View& result = call.views[0];
  Dims kept_shape = result.shape;
  for (int d = 0; d < kept_shape.size(); ++d) {
    if (result.strides[d] == 0) kept_shape[d] = 1;
  }
  if (kept_shape != result.shape) return reduce(call, kept_shape);
  // Adding a bias in place is on the path of every convolution and linear layer.
  const View& first = call.views[1];
  if (call.formula.kind == Formula::add && call.count == 2 && first.data == result.data &&
      first.strides == result.strides) {
    return copy(call.views[2], result, true);
  }
  in_parallel(result.size(), result.size(), [&](Range elements) {
    for_each_piece(call, elements, [&](const Dims& index, const double* values, Index length) {
      with_type(result.dtype, [&]<typename T>(T) {
        convert_row(values, 1, result.as<T>() + dot(index, result.strides), result.strides.back(),
                    length);
      });
    });
  });
}

}  // namespace distop::cpu
