#pragma once

#include "check/bounds.hpp"

namespace distop {

enum class ReferenceKind { automatic, float64, backend };

struct JudgeOptions {
  ReferenceKind reference = ReferenceKind::automatic;
  Arithmetic arithmetic;
  // If set, no process holds a whole tensor, and a tile has at most about this many elements.
  // A plugin's op, a value that the subject hides, and the two below all need whole tensors.
  std::optional<Index> tile;
  bool diagnose = false;         // a wrong result gets a note on its likely cause
  bool keep_references = false;  // see Findings
};

}  // namespace distop
