#pragma once

#include <functional>

#include "check/bounds.hpp"

// A reference that is a user's function has no formula that bounds could be derived from. So they
// are measured, for each case.
namespace distop {

// One run of a function on whole tensors, forward and backward.
struct Sample {
  std::vector<Array> inputs;
  std::vector<Array> incoming;  // by output
  bool is_wide = true;          // in float64, and not in the case's dtypes
};

// The outputs and then each input's gradient, with zeros where there is none.
using SampleResults = std::vector<Array>;
// A run that raises, or gives other shapes, has no results.
using RunSamples =
    std::function<std::vector<std::optional<SampleResults>>(const std::vector<Sample>&)>;

struct Calibration {
  std::vector<reference::Estimate> results;  // as in SampleResults
  std::string why_unfit;                     // if the case cannot be judged
};

// `plan` has one step, and `given` is its case's data. The first two samples of the first call of
// `run` are that data. It `is_hard` if distop has chosen a hard fill for it.
Calibration calibrate(const Plan& plan, const Arithmetic& arithmetic, const Sample& given,
                      bool is_hard, const RunSamples& run);

}  // namespace distop
