#pragma once

#include "reference/engine/row_formula.hpp"

namespace distop::reference {

// An op whose channels lie in groups, written as if each tensor had two dimensions for them: the
// group, and the channel within it.
struct Grouped {
  Index groups;
  Dims channel_dims;  // by input; the output is like the first
  std::function<RowFormula(const Problem& unflattened)> write;
};

std::unique_ptr<ReferenceOp> make_reference(const Problem& problem, const Grouped& definition);

}  // namespace distop::reference
