#pragma once

#include <functional>

#include "reference/number.hpp"
#include "reference/reference.hpp"

namespace distop::reference {

// An op written out in Numbers, which give its derivative and its error bounds.
class Smooth final : public Model {
 public:
  struct Definition {
    std::vector<Dims> shapes;  // of the outputs
    std::function<std::vector<Numbers>(const std::vector<Numbers>& inputs)> forward;
    // From the first output's gradient, those of the leading inputs.
    std::function<std::vector<Numbers>(const std::vector<Numbers>& inputs, const Numbers& dy)>
        backward;
  };

  Smooth(Definition definition, const Arrays& inputs);

  std::vector<Estimate> forward(const Arrays& inputs,
                                const std::vector<Precision>& precisions) const override;
  std::vector<Estimate> backward(
      const Arrays& inputs, const Arrays& gradients,
      const std::vector<std::optional<Precision>>& precisions) const override;
  std::vector<Estimate> derivative(const Arrays& inputs, const Arrays& directions) const override;

 private:
  Definition definition_;
  std::vector<Dims> input_shapes_;
};

// The offsets of the elements that meet in one result.
using Row = std::vector<Index>;
using Rows = std::vector<Row>;

// One row for each element of `kept`, which is `shape` with some lengths made 1.
Rows rows_of(const Dims& shape, const Dims& kept);
Numbers pick(const Numbers& from, const Row& row);
void put(Numbers& into, const Row& row, const Numbers& values);

// {f(0), f(1), ..., f(count - 1)}
template <typename Function>
Numbers tabulate(std::size_t count, Function f) {
  Numbers numbers;
  numbers.reserve(count);
  for (std::size_t i = 0; i < count; ++i) numbers.push_back(f(i));
  return numbers;
}

}  // namespace distop::reference
