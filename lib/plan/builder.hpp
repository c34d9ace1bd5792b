#pragma once

#include <string>
#include <vector>

#include "plan/plan.hpp"

namespace distop {

// Appends values and stages to a plan.
class Builder {
 public:
  explicit Builder(Plan& plan) : plan_(&plan), pass_(&plan.forward) {}

  Plan& plan() const { return *plan_; }
  void begin_step(int step) { step_ = step; }
  // Of a loop, from 1; 0 ends it.
  void begin_round(Index round) { round_ = round; }
  void begin_backward() { pass_ = &plan_->backward; }

  ValueId value(LayoutPtr layout, DType dtype);
  ValueId view_of(ValueId base, LayoutPtr layout);
  const LayoutPtr& layout_of(ValueId value) const { return plan_->values[value].layout; }

  Reshard move_into(ValueId from, ValueId to, const std::string& why);
  // With no stages, and ending at `from`, if that is already in the layout.
  Reshard move(ValueId from, const LayoutPtr& to, const std::string& why);
  // Between ranks that differ only in their part of `dim`: see Move::along().
  ValueId move_along(int dim, ValueId from, const LayoutPtr& to, const std::string& why);
  // `from` itself, if it has that dtype. `name` is what it holds.
  ValueId converted(ValueId from, DType dtype, const std::string& name);
  // Records the two as each other's adjoint, for the checks.
  void pair(std::string name, const Reshard& forward, const Reshard& backward);
  // How often a reshard rounds values to the dtype on the way.
  int roundings(const Reshard& reshard) const;

  void kernel(std::string why, KernelStage stage);
  // Of the current pass.
  std::vector<Stage>& stages() const { return *pass_; }
  // On blocks of equal shape.
  void map(std::string why, Formula formula, ValueId result, std::vector<ValueId> arguments,
           std::vector<double> constants = {});
  void zero(std::string why, ValueId result);

 private:
  void hop(ValueId from, ValueId to, Move move, const std::string& why);

  Plan* plan_;
  std::vector<Stage>* pass_;
  int step_ = 0;
  Index round_ = 0;
};

}  // namespace distop
