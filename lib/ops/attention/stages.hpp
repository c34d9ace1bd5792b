#pragma once

#include <memory>

#include "ops/attention/mask.hpp"
#include "plan/plan.hpp"

// Attention's kernels as stages of a plan. Each meets one block of keys, and a ring has many.
namespace distop {

struct AttentionStep {
  Layout work;
  AttentionMask mask;
  Index group;  // how many query heads share a key head
  Index width;
  Index value_width;
  double scale;
};

// One round's k and v, or their gradients.
struct KeyValues {
  ValueId k = no_value;
  ValueId v = no_value;
};

// See RunningSoftmax.
struct SoftmaxValues {
  ValueId y = no_value;
  ValueId top = no_value;
  ValueId total = no_value;
};

// Which of a step's rounds a stage is in.
struct RoundEnds {
  bool is_first;
  bool is_last;
};

// `keys` is the layout of the round's k.
KernelStage attention_stage(const std::shared_ptr<const AttentionStep>& step, const LayoutPtr& keys,
                            ValueId q, KeyValues round, SoftmaxValues softmax, RoundEnds ends);

struct GradientValues {
  ValueId dy;
  ValueId dots;  // of y and dy
  ValueId dq;    // these are no_value where they are not wanted
  KeyValues of_keys;
};

// It sets the gradients of the round's keys, and adds to dq. Those have no block where no query
// sees one.
KernelStage attention_gradient_stage(const std::shared_ptr<const AttentionStep>& step,
                                     const LayoutPtr& keys, ValueId q, KeyValues round,
                                     SoftmaxValues softmax, GradientValues gradients,
                                     bool is_first);

}  // namespace distop
