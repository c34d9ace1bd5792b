#pragma once

#include <functional>

#include "check/judge.hpp"

namespace distop {

// A tensor or a gradient as the ranks held it.
struct Snapshot {
  std::string name;
  const Layout* layout;
  const BlockList* blocks;
  const Array* whole;  // the given values or the reference's; null for a rank-wise tensor
};

struct RunOptions {
  JudgeOptions judge;
  std::optional<FaultKind> fault;
  bool no_fold = false;
  bool bench = false;
  bool trace = false;
  // A case with a tensor whose blocks hold this many elements is checked in tiles of up to that
  // size.
  Index tile = reference::default_tile;
  // If set (on all processes), the root calls it for every tensor and gradient.
  std::function<void(const Snapshot&)> observe;
};

// One case from its plan to its verdict. All processes call it, and all throw the same error.
Verdict run_case(const Plan& plan, Backend& backend, World& world, const RunOptions& options);

// Refuses a case that needs more memory than this machine has. With no `tile`, it is gathered.
void require_memory(const Plan& plan, const Backend& backend, const World& world,
                    std::optional<Index> tile = {});

}  // namespace distop
