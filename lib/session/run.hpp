#pragma once

#include <functional>

#include "check/judge.hpp"
#include "check/subject/given.hpp"
#include "session/verdict.hpp"

namespace distop {

// A tensor or a gradient as the ranks held it.
struct Snapshot {
  std::string name;
  const Layout* layout;
  DType dtype;
  const BlockList* blocks;
  const Array* whole;  // the given values or the reference's; null for a rank-wise tensor
};

struct RunOptions {
  JudgeOptions judge;
  std::optional<FaultKind> fault;
  bool no_fold = false;
  bool bench = false;
  bool trace = false;
  // A case with a tensor whose blocks hold this many elements is judged in place, in tiles of up to
  // that size.
  Index tile = default_tile;
  // If set (on all processes), the root calls it for every tensor and gradient.
  std::function<void(const Snapshot&)> observe;
};

// Every tensor and gradient, by name.
std::vector<NamedValue> named_values(const Plan& plan);

// One case from its plan to its verdict. All processes call it, and all throw the same error.
Verdict run_case(const Plan& plan, Backend& backend, World& world, const RunOptions& options);

// The same for the results that another program wrote into a dump. It runs on one process.
Verdict check_folder(const Plan& plan, Backend& backend, JudgeOptions options,
                     const std::string& folder);

// Fails unless the op has a reference that shares nothing with it, or is a plugin's.
void require_reference(const OpInfo& op);

}  // namespace distop
