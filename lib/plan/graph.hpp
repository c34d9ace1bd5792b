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

// Errors name a step's keys as if it were the whole case. This gives one its place in a chain, and
// says which step it is, with the shapes that it got.
Error in_step(const Plan& plan, const Step& step, const Error& error);

template <typename Action>
auto within_step(const Plan& plan, const Step& step, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    throw in_step(plan, step, error);
  }
}

}  // namespace distop
