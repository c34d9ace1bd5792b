#pragma once

#include <memory>

#include "check/verdict.hpp"
#include "reference/reference.hpp"

// References that run a step's own kernels on its whole tensors, on one rank.
namespace distop {

class Undivided {
 public:
  Undivided(const Plan& plan, const Step& step, Backend& backend, DType dtype);

  // A null input is zeros. With `squared`, every input is squared first.
  std::vector<Array> forward(const reference::Arrays& inputs, bool squared = false) const;
  // Empty for an input that has no gradient.
  std::vector<Array> backward(const reference::Arrays& inputs, const reference::Arrays& gradients,
                              bool squared = false) const;

 private:
  void load(Executor& executor, ValueId value, const Array* array, bool squared) const;

  Case case_;
  Plan plan_;
  Backend* backend_;
};

// The `backend` reference. `exact` gives its error bounds and spot-checks it, into `checks`.
std::unique_ptr<reference::Model> backend_model(const Plan& plan, int step, Backend& backend,
                                                std::unique_ptr<reference::Model> exact,
                                                std::vector<Check>& checks);

// For an op that has no reference of its own: its kernels in float64, with error bounds from their
// response to disturbed inputs and with derivatives by central differences.
std::unique_ptr<reference::Model> black_box_model(const Plan& plan, int step, Backend& backend);

// How many multiplications the float64 reference would need, where it is a sum of products.
double products_of(const reference::Model& model);

}  // namespace distop
