#pragma once

#include "reference/engine/reference_op.hpp"

namespace distop::reference {

bool has_reference(const std::string& op);
// The op must have one.
std::unique_ptr<ReferenceOp> make_reference(const std::string& op, const Problem& problem);

// Another op that is easily taken for one.
struct Lookalike {
  std::string cause;  // a sentence
  std::function<std::unique_ptr<ReferenceOp>(const Problem&)> make;
};
std::vector<Lookalike> lookalikes_of(const std::string& op);

}  // namespace distop::reference
