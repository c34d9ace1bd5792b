#pragma once

#include <memory>
#include <vector>

#include "plan/op.hpp"
#include "plan/plan.hpp"

namespace distop {

// What is known of a step before it is lowered; both are null for a collective.
struct Placement {
  std::shared_ptr<const Op> op;
  LayoutPtr work;
};

// Fills in the plan's tensors and steps: their names, then their shapes, then their layouts.
std::vector<Placement> place_steps(Plan& plan);

// Refuses a shape beyond the limit on a tensor's bytes.
void require_fits(const Dims& shape, DType dtype, const std::string& path);

// Errors name a step's keys as if it were the whole case. This gives them their place in a chain.
template <typename Action>
auto within_step(const StepRequest& step, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    const bool relative = error.path().starts_with("params") || error.path() == "op";
    throw Error(error.code(), relative ? step.path + error.path() : error.path(), error.what());
  }
}

}  // namespace distop
