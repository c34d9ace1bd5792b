#pragma once

#include "reference/engine/reference_op.hpp"
#include "runtime/executor.hpp"

namespace distop {

using Arrays = std::vector<Array>;

// A step's own kernels on its whole tensors, on one rank.
class Undivided {
 public:
  Undivided(const Plan& plan, const Step& step, Backend& backend, DType dtype);
  Undivided(const Undivided&) = delete;
  Undivided& operator=(const Undivided&) = delete;
  ~Undivided() = default;

  Arrays forward(const Arrays& inputs) const;
  // `operands` are the inputs, and then the outputs' gradients. The result is empty for an input
  // that has no gradient.
  Arrays backward(const Arrays& operands) const;

 private:
  void load(Executor& executor, ValueId value, const Array& array) const;
  void run_forward(Executor& executor, const Arrays& operands) const;

  Case case_;
  Plan plan_;
  Backend* backend_;
};

Arrays read_wholes(const std::vector<reference::Reader>& readers,
                   const std::vector<reference::Form>& forms);
// What Undivided needs for an output or for a gradient.
Arrays read_operands(const reference::ReferenceOp& op, const reference::Query& query);

}  // namespace distop
