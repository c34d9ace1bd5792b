#pragma once

#include "reference/engine/reference_op.hpp"

namespace distop::reference {

using MakeOp = std::function<std::unique_ptr<ReferenceOp>(const Problem&)>;

bool has_reference(const std::string& op);
// The op must have one.
std::unique_ptr<ReferenceOp> make_reference(const std::string& op, const Problem& problem);

// Another op that is easily taken for one.
struct Lookalike {
  std::string cause;  // a sentence
  MakeOp make;
};
std::vector<Lookalike> lookalikes_of(const std::string& op);

}  // namespace distop::reference
