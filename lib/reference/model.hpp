#pragma once

#include "reference/meaning.hpp"

namespace distop::reference {

// Whole tensors. A rank-wise one is flat: its members' arrays one after another. Null stands for
// zeros.
using Arrays = std::vector<const Array*>;

// One op with its parameters and shapes, on whole tensors.
class Model {
 public:
  virtual ~Model() = default;

  virtual std::vector<Estimate> forward(const Arrays& inputs,
                                        const std::vector<Precision>& precisions) const = 0;
  // The gradient of each input that has a precision.
  virtual std::vector<Estimate> backward(
      const Arrays& inputs, const Arrays& gradients,
      const std::vector<std::optional<Precision>>& precisions) const = 0;
  // The outputs' derivatives in the direction of `directions`.
  virtual std::vector<Estimate> derivative(const Arrays& inputs,
                                           const Arrays& directions) const = 0;
};

// Takes each array as one tile. It refers to `meaning` and to `multiplier`.
std::unique_ptr<Model> whole_model(const Meaning& meaning, const Multiplier* multiplier = nullptr);

}  // namespace distop::reference
