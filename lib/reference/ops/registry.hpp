#pragma once

#include "reference/engine/reference_op.hpp"

namespace distop::reference {

bool has_reference(const std::string& op);
// The op must have one.
std::unique_ptr<ReferenceOp> make_reference(const std::string& op, const Problem& problem);

}  // namespace distop::reference
