#include "reference/smooth.hpp"

#include "reference/definitions.hpp"

namespace distop::reference {
namespace {

Numbers numbers_of(const Array& values, const Array* direction = nullptr) {
  return tabulate(values.values.size(), [&](std::size_t i) {
    return Number(values.values[i], direction == nullptr ? 0 : direction->values[i]);
  });
}

std::vector<Numbers> numbers_of(const Arrays& inputs, const Arrays& directions = {}) {
  std::vector<Numbers> all;
  for (const Array* input : inputs) {
    all.push_back(numbers_of(*input, directions.empty() ? nullptr : directions[all.size()]));
  }
  return all;
}

Estimate estimate_of(const Dims& shape, const Numbers& numbers, Precision precision) {
  // A kernel may arrange the formula otherwise. A foreign one may also keep what it needs for the
  // backward pass, such as its own output, in the dtype.
  precision.arithmetic *= 2;
  if (precision.foreign)
    precision.arithmetic = std::max(2 * precision.arithmetic, precision.storage / 2);
  Estimate estimate{{shape, {}}, {}};
  for (const Number& number : numbers) {
    estimate.value.values.push_back(number.value);
    estimate.bound.push_back(precision.bound(number.value, number.doubt));
    estimate.may_not_be_finite |=
        std::isfinite(number.value) && precision.part_may_overflow(number.doubt);
  }
  return estimate;
}

}  // namespace

Smooth::Smooth(Definition definition, const Arrays& inputs) : definition_(std::move(definition)) {
  for (const Array* input : inputs) input_shapes_.push_back(input->shape);
}

std::vector<Estimate> Smooth::forward(const Arrays& inputs,
                                      const std::vector<Precision>& precisions) const {
  std::vector<Estimate> outputs;
  for (const Numbers& output : definition_.forward(numbers_of(inputs))) {
    const std::size_t i = outputs.size();
    outputs.push_back(estimate_of(definition_.shapes[i], output, precisions[i]));
  }
  return outputs;
}

std::vector<Estimate> Smooth::backward(
    const Arrays& inputs, const Arrays& gradients,
    const std::vector<std::optional<Precision>>& precisions) const {
  const std::vector<Numbers> all =
      definition_.backward(numbers_of(inputs), numbers_of(*gradients[0]));
  std::vector<Estimate> results(inputs.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (const std::optional<Precision>& precision = precisions[i]) {
      results[i] = estimate_of(input_shapes_[i], all[i], *precision);
    }
  }
  return results;
}

std::vector<Estimate> Smooth::derivative(const Arrays& inputs, const Arrays& directions) const {
  std::vector<Estimate> outputs;
  for (const Numbers& output : definition_.forward(numbers_of(inputs, directions))) {
    Estimate slopes{{definition_.shapes[outputs.size()], {}}, {}};
    for (const Number& number : output) {
      slopes.value.values.push_back(number.slope);
      slopes.bound.push_back(number.slope_error * format_of(DType::float64).unit);
    }
    outputs.push_back(std::move(slopes));
  }
  return outputs;
}

Rows rows_of(const Dims& shape, const Dims& kept) {
  Rows rows(volume(kept));
  const Dims strides = broadcast_strides(kept, shape.size());
  Index offset = 0;
  for_each_index(shape, [&](const Dims& index) { rows[dot(index, strides)].push_back(offset++); });
  return rows;
}

Numbers pick(const Numbers& from, const Row& row) {
  return tabulate(row.size(), [&](std::size_t i) { return from[row[i]]; });
}

void put(Numbers& into, const Row& row, const Numbers& values) {
  for (std::size_t i = 0; i < row.size(); ++i) into[row[i]] = values[i];
}

}  // namespace distop::reference
