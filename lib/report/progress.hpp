#pragma once

#include <cstdio>

#include "core/dims.hpp"

namespace distop {

// How far a run has come. On a terminal that is one line, which is written over. Elsewhere it is a
// line on stderr now and then, so that a CI job is seen to be alive.
class Progress {
 public:
  // `terminal` is null if the output goes to none.
  Progress(std::FILE* terminal, Index cases);

  void update(Index done);
  // Before anything else is written to the terminal.
  void clear();

 private:
  std::FILE* terminal_;
  Index cases_;
  double start_;
  double next_;
  bool is_up_ = false;
};

}  // namespace distop
