#pragma once

#include <map>
#include <memory>

#include "check/given.hpp"
#include "check/rules.hpp"

namespace distop {

// Runs the reference step by step, each from the values that the step really got, and compares the
// results. It works on whole tensors, on one process.
class Judge {
 public:
  using Held = std::map<ValueId, BlockList>;

  Judge(const Plan& plan, Backend& backend, const JudgeOptions& options, Wholes given);

  // The values whose blocks it wants to see.
  static std::vector<ValueId> wanted_values(const Plan& plan);

  // `slack` widens the bounds of some values, element by element.
  void judge(Held held, const Wholes& slack = {});

  const Plan& plan() const { return *plan_; }
  std::vector<Check>& checks() { return checks_; }
  bool uses_backend() const { return uses_backend_; }
  const reference::Model& model(int step) const { return *models_[step]; }
  // Null for an op that has no reference of its own.
  const reference::Meaning* meaning(int step) const { return meanings_[step].get(); }
  reference::Precision precision(int step, const Use& use) const {
    return precision_of(*plan_, options_, step, use);
  }
  reference::Arrays inputs_of(int step) const;

  // A given value, or one that the ranks held, as a whole tensor.
  const Array& whole(ValueId value) const { return wholes_.at(value); }
  const Wholes& wholes() const { return wholes_; }
  // What the reference makes of a value; null for a given one.
  const reference::Estimate* wanted(ValueId value) const;

 private:
  void make_model(int step);
  void take_as_received(int step, Index input);
  void forward(int step);
  void backward(int step);
  void settle_gradient(int index);
  void settle(const Tensor& tensor, const std::string& name, ValueId value,
              reference::Estimate want, int step);
  void hold(const Placed& placed, ValueId value, std::vector<Combined> blocks);
  void disturb(Array& whole, const std::vector<double>& bounds, const std::string& name) const;

  const Plan* plan_;
  Backend* backend_;
  JudgeOptions options_;
  Held held_;
  const Wholes* slack_ = nullptr;
  Wholes wholes_;
  Wholes doubts_;  // of partial tensors: how far combining the summands may round
  std::map<std::pair<int, Index>, Array> received_;  // by step and input
  std::map<ValueId, reference::Estimate> wanted_;
  std::vector<std::vector<reference::Estimate>> gradient_parts_;  // by tensor
  std::vector<std::unique_ptr<reference::Meaning>> meanings_;
  std::vector<std::unique_ptr<reference::Model>> models_;
  std::vector<Check> checks_;
  bool uses_backend_ = false;
};

}  // namespace distop
