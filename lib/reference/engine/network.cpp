#include "reference/engine/network.hpp"

#include <map>

#include "core/vectorized.hpp"

namespace distop::reference {
namespace {

using Extents = std::map<char, Index>;

bool has_letter(const std::string& letters, char letter) {
  return letters.find(letter) != std::string::npos;
}

Extents extents_of(const std::vector<const Lettered*>& factors) {
  Extents extents;
  for (const Lettered* factor : factors) {
    for (int d = 0; d < factor->array.shape.size(); ++d) {
      if (factor->array.shape[d] != 1) extents[factor->letters[d]] = factor->array.shape[d];
    }
  }
  return extents;
}

Dims strides_along(const std::string& loops, const Lettered& factor) {
  const Dims own = row_major_strides(factor.array.shape);
  Dims strides;
  for (const char letter : loops) {
    const auto d = static_cast<Index>(factor.letters.find(letter));
    strides.push_back(!has_letter(factor.letters, letter) || factor.array.shape[d] == 1 ? 0
                                                                                        : own[d]);
  }
  return strides;
}

// With the dimensions that `letters` name, in that order. The others have length 1.
Lettered rearranged(const Lettered& factor, const std::string& letters, const Dims& shape) {
  Lettered result{letters, {shape, {}}};
  result.array.values.reserve(volume(shape));
  const Dims strides = strides_along(letters, factor);
  for_each_index(shape, [&](const Dims& index) {
    result.array.values.push_back(factor.array.values[dot(index, strides)]);
  });
  return result;
}

// With its dimensions in the order of the loops, so that the innermost loop meets neighbours.
Lettered in_order_of(const std::string& loops, const Lettered& factor) {
  const Extents extents = extents_of({&factor});
  std::string letters;
  Dims shape;
  for (const char letter : loops) {
    if (!extents.contains(letter)) continue;
    letters += letter;
    shape.push_back(extents.at(letter));
  }
  return letters == factor.letters ? factor : rearranged(factor, letters, shape);
}

// Each of the three steps is 0 or 1.
DISTOP_VECTORIZED void add_products(const double* a, Index a_step, const double* b, Index b_step,
                                    double* __restrict sums, Index step, Index count) {
  if (a_step == 0) {
    std::swap(a, b);
    std::swap(a_step, b_step);
  }
  if (step == 0) {
    for (Index i = 0; i < count; ++i) *sums += a[i * a_step] * b[i * b_step];
  } else if (b_step == 0) {
    for (Index i = 0; i < count; ++i) sums[i] += a[i] * *b;
  } else {
    for (Index i = 0; i < count; ++i) sums[i] += a[i] * b[i];
  }
}

// a times b, summed over all letters but those in `kept`.
Lettered multiplied(const Lettered& a, const Lettered& b, const std::string& kept) {
  const Extents extents = extents_of({&a, &b});
  std::string loops;
  for (const auto& loop : extents) loops += loop.first;
  // The longest loop is the innermost, and one that is no sum counts as longer: it vectorises.
  std::ranges::stable_sort(loops, {}, [&](char letter) {
    return extents.at(letter) * (has_letter(kept, letter) ? 8 : 1);
  });
  Lettered product;
  Dims lengths;
  for (const char letter : loops) {
    lengths.push_back(extents.at(letter));
    if (!has_letter(kept, letter)) continue;
    product.letters += letter;
    product.array.shape.push_back(extents.at(letter));
  }
  product.array = Array::zeros(product.array.shape);
  if (volume(lengths) == 0) return product;
  if (loops.empty()) return {"", {{}, {a.array.values[0] * b.array.values[0]}}};
  const Lettered first = in_order_of(loops, a);
  const Lettered second = in_order_of(loops, b);
  const std::array strides{strides_along(loops, first), strides_along(loops, second),
                           strides_along(loops, product)};
  const Index count = std::exchange(lengths[lengths.size() - 1], 1);
  for_each_index(lengths, [&](const Dims& index) {
    add_products(&first.array.values[dot(index, strides[0])], strides[0].back(),
                 &second.array.values[dot(index, strides[1])], strides[1].back(),
                 &product.array.values[dot(index, strides[2])], strides[2].back(), count);
  });
  return product;
}

// Those of the result, and those that the factors have apart from two.
std::string letters_beside(const std::vector<Lettered>& factors, std::size_t i, std::size_t j,
                           std::string letters) {
  for (std::size_t other = 0; other < factors.size(); ++other) {
    if (other != i && other != j) letters += factors[other].letters;
  }
  return letters;
}

// The network of `change(element)`: each time, of the two factors whose product is the least work
// to form and to store.
Array evaluated(std::vector<Lettered> factors, const std::string& result, const Dims& shape,
                double (*change)(double)) {
  const Lettered one{"", {{}, {1}}};
  for (std::size_t i = 0; i < factors.size(); ++i) {
    std::ranges::transform(factors[i].array.values, factors[i].array.values.begin(), change);
    const std::string kept = letters_beside(factors, i, i, result);
    if (factors[i].letters.find_first_not_of(kept) != std::string::npos)
      factors[i] = multiplied(factors[i], one, kept);
  }
  while (factors.size() > 1) {
    std::tuple<double, std::size_t, std::size_t> best{HUGE_VAL, 0, 1};
    for (std::size_t i = 0; i < factors.size(); ++i) {
      for (std::size_t j = i + 1; j < factors.size(); ++j) {
        const std::string kept = letters_beside(factors, i, j, result);
        double terms = 1;
        double elements = 1;
        for (const auto& [letter, extent] : extents_of({&factors[i], &factors[j]})) {
          terms *= static_cast<double>(extent);
          elements *= has_letter(kept, letter) ? static_cast<double>(extent) : 1;
        }
        best = std::min(best, {terms + 64 * elements, i, j});
      }
    }
    const auto [work, i, j] = best;
    factors[i] = multiplied(factors[i], factors[j], letters_beside(factors, i, j, result));
    factors.erase(factors.begin() + static_cast<Index>(j));
  }
  return rearranged(factors[0], result, shape).array;
}

// Signs cancel in every order only if each factor that is summed over has random ones.
DataPattern pattern_of(const std::vector<Lettered>& factors, const std::string& result) {
  bool all_have_signs = true;
  bool all_are_regular = true;
  for (const Lettered& factor : factors) {
    const auto is_kept = [&](const auto& loop) { return has_letter(result, loop.first); };
    if (std::ranges::all_of(extents_of({&factor}), is_kept)) continue;
    PatternSampler sampler;
    sampler.add(factor.array.values);
    all_have_signs &= sampler.pattern() == DataPattern::signed_noise;
    all_are_regular &= sampler.pattern() == DataPattern::regular;
  }
  if (all_are_regular) return DataPattern::regular;
  return all_have_signs ? DataPattern::signed_noise : DataPattern::varied;
}

}  // namespace

// A program may sum each factor over its own letters, and then multiplies pair by pair. An error in
// one element of such a stage reaches the result times the rest of the network. So whatever the
// order, rounding a whole stage costs at most u times the *magnitude*, which is the network of the
// elements' sizes. Where all signs are random it is a random walk, of the size of the terms' norm.
Numbers sum_of_products(const std::vector<Lettered>& factors, const std::string& result,
                        const Dims& shape) {
  const Array sums = evaluated(factors, result, shape, [](double x) { return x; });
  const Array squares = evaluated(factors, result, shape, [](double x) { return x * x; });
  const Array magnitudes = evaluated(factors, result, shape, [](double x) { return std::abs(x); });
  std::vector<const Lettered*> all;
  all.reserve(factors.size());
  for (const Lettered& factor : factors) all.push_back(&factor);
  double terms = 1;
  for (const auto& [letter, extent] : extents_of(all))
    terms *= has_letter(result, letter) ? 1 : static_cast<double>(extent);

  const Precision& precision = Computing::precision();
  const DataPattern pattern = pattern_of(factors, result);
  const bool has_signs = pattern == DataPattern::signed_noise;
  const auto stages = static_cast<double>(factors.size());
  const double additions = error_of_sum(1, 0, terms, pattern).error;
  Numbers numbers(sums.values.begin(), sums.values.end());
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    Number& sum = numbers[i];
    const double magnitude = magnitudes.values[i];
    // Whether an infinity meets a zero depends on the order.
    sum.may_overflow = !std::isfinite(magnitude);
    const double norm = std::isnormal(squares.values[i]) ? std::sqrt(squares.values[i]) : magnitude;
    const double spread =
        has_signs ? std::min(magnitude, std::abs(sum.value) + most_deviations * norm) : magnitude;
    sum.rounding = {(additions + 2 * stages) * spread, spread};
    if (precision.arithmetic == 0) continue;
    const double drift = precision.drift(terms, pattern) *
                         precision.drifting(sum.value, norm, sum.rounding, pattern);
    sum.rounding.error +=
        (drift + (stages - 1) * precision.product * spread) / precision.arithmetic;
    if (!precision.stores_intermediates()) continue;
    sum.stored = stores_of_parts({sum.value, norm, magnitude, pattern},
                                 std::min(terms, precision.ranks_per_sum));
    const double size = has_signs ? std::min(magnitude, std::hypot(sum.value, norm)) : magnitude;
    sum.stored.own += {2 * stages * magnitude, stages * size * size};
    // A stage's subnormal elements are rounded as coarsely as the least normal one.
    sum.stored.own += Stores::one(precision.least_normal * std::sqrt(stages * terms));
    // A stage with few elements gives all results the same error.
    sum.stored.shared += Stores::one(stages * size / 2);
  }
  return numbers;
}

}  // namespace distop::reference
