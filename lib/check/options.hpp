#pragma once

#include "check/bounds.hpp"

namespace distop {

enum class ReferenceKind { automatic, float64, backend };

struct JudgeOptions {
  ReferenceKind reference = ReferenceKind::automatic;
  Arithmetic arithmetic;
  // If set, no process holds a whole tensor, and a tile has at most about this many elements.
  // A plugin's op, a value that the subject hides, a diagnosis, and `keep_references` all need
  // whole tensors.
  std::optional<Index> tile;
  bool keep_references = false;  // see Findings
  // If set, it makes the reference of the case's one step, which is a user's function.
  std::function<std::unique_ptr<reference::ReferenceOp>()> own_reference;
  // What the user allows on top of every bound, in the adjoint test too.
  Tolerance slack;
};

}  // namespace distop
