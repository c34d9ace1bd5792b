#pragma once

#include "check/check.hpp"
#include "check/options.hpp"
#include "check/subject/given.hpp"

namespace distop {

// Complete on the first judge only.
struct Findings {
  std::vector<Check> checks;  // in the order in which things can go wrong
  bool used_backend = false;  // for any step's reference
  WholeTensors references;    // what each result should be, if the options ask for it
};

// Holds a subject that has run against the reference: allclose for all that it shows, each step
// from the values that the step really got; and for a live subject the adjoint test, which
// overwrites its blocks. All its judges call this. `loaded` is what give() took.
Findings judge(Subject& subject, Backend& backend, const JudgeOptions& options,
               const WholeTensors& loaded = {});

// All that the judge reads of a live subject.
std::vector<ValueId> values_to_show(const Plan& plan);

}  // namespace distop
