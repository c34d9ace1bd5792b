#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/backend.hpp"
#include "layout/move.hpp"
#include "plan/case.hpp"
#include "plan/padding.hpp"

// What every rank does for one case. The run, the checks and the reports all read this one plan.
namespace distop {

using ValueId = int;
constexpr ValueId no_value = -1;

// A buffer on each rank of a layout's mesh.
struct Value {
  LayoutPtr layout;
  DType dtype = DType::float32;
  Index depth = 0;             // if not 0, that many summands lie stacked in each block
  ValueId view_of = no_value;  // another value whose blocks these are, in other coordinates
  bool kept = false;           // a tensor or a gradient, which no later stage may overwrite

  Dims shape_at(Index position) const {
    const Dims shape = layout->local_shape(position);
    return depth == 0 ? shape : joined({depth}, shape);
  }
};

struct MoveStage {
  ValueId from;
  ValueId to;
  Move move;
};

// One rank's blocks, as a kernel gets them.
struct Blocks {
  Backend& backend;
  Index position;
  std::vector<View> reads;
  std::vector<View> writes;
};

// Runs on each rank of its first result's mesh.
struct KernelStage {
  std::vector<ValueId> reads;
  std::vector<ValueId> writes;
  std::function<void(const Blocks&)> run;
  std::function<double(Index position)> flops = nullptr;
  // The elements of a buffer that it needs beside its blocks, in its first result's dtype.
  std::function<double(Index position)> scratch = nullptr;
};

struct Stage {
  std::string why;
  int step = 0;
  std::variant<MoveStage, KernelStage> action;
  Index round = 0;  // of a loop, from 1. Each round repeats the `why` of its stages
};

// Where an op's windows read.
struct Reach {
  Layout needs;  // padding included, so its spans may overhang the tensor
  Layout work;   // a rank with an empty block here has no output
  Move direct;   // from the tensor's blocks to what is fetched, even where the stages take a detour
  Dims wrapped = {};  // the dimensions whose padding is read from the far end
};

// A step takes a tensor as one of its inputs.
struct Reading {
  int step;
  int input;
};

struct Tensor {
  enum class Role { input, intermediate, output };

  std::string name;
  std::string path;
  Role role = Role::input;
  const TensorRequest* request = nullptr;  // null if the scenario says nothing about it
  std::optional<Dims> shape;               // a rank-wise tensor has none
  LayoutPtr layout;
  LayoutPtr gradient_layout;
  LayoutPtr in_op;
  // That of the first step which has one for it.
  std::shared_ptr<const Reach> reach;
  Dims halo_widths;  // how far an op's windows reach into other blocks; empty if it has none
  // Of a rank-wise tensor: its whole grid, which may include ranks that hold no block.
  std::optional<Mesh> grid;
  DType dtype = DType::float32;
  DType gradient_dtype = DType::float32;  // in which the ranks add up and hold its gradient
  Domain domain;                          // of an input, as the ops that read it need
  Fill fill;                              // an input's values, or an output's incoming gradient
  bool differentiable = false;
  std::vector<Reading> readings;  // in the order of the steps

  ValueId value = no_value;
  ValueId incoming = no_value;  // the gradient sent into an output
  ValueId gradient = no_value;  // all that reaches the tensor

  std::string gradient_name() const { return "d" + name; }
  bool rankwise() const { return grid.has_value(); }
  // If the op runs on another mesh, a rank needs whole blocks and not the rims of its own.
  bool needs_halos() const { return reach && reach->work.mesh == layout->mesh; }
};

// How a step uses one tensor.
struct Use {
  int tensor = 0;
  bool differentiable = true;
  ValueId local = no_value;  // an input as the kernels got it
  // How often an output, or an input's gradient, is rounded to the dtype before it is complete.
  int early_roundings = 0;
  // The most terms that one rank adds up for an element of that result.
  double longest_sum = HUGE_VAL;
  // Over how many ranks the layouts spread those terms; 0 if that is not known.
  Index ranks_per_sum = 0;
  LayoutPtr touched = nullptr;  // what each rank's share of a described op reads or writes
  // Of a window op's input. None where the step states its work, or slides along pieces.
  std::shared_ptr<const Reach> reach = nullptr;
};

struct Step {
  const StepRequest* request = nullptr;
  std::vector<Use> inputs;
  std::vector<Use> outputs;
  DType dtype = DType::float32;  // that of its operands, apart from indices and masks
  bool runs_backward = false;
  // It only moves data, and its output's gradient has the dtype that is stated for its inputs'.
  bool carries_gradient = false;
  AddedPositions added;
  Index ranks_per_statistic = 1;  // that share a row's sum or maximum
};

// The stages that bring one value into the layout of another.
struct Reshard {
  ValueId from = no_value;
  ValueId to = no_value;
  Range stages;
};

// A movement inside an op, and the one that carries its gradient back.
struct Movement {
  std::string name;
  int step = 0;
  Reshard forward;
  Reshard backward;
};

// It points into its case, which must outlive it.
struct Plan {
  const Case* source = nullptr;
  Index world_size = 1;
  std::vector<Tensor> tensors;
  std::vector<Step> steps;
  std::deque<Value> values;  // a lowering holds references to some while it adds others
  std::vector<Stage> forward;
  std::vector<Stage> backward;
  std::vector<Movement> movements;
  Words warnings;  // those that only an op can know of
};

enum class Direction { forward, backward };

inline const std::vector<Stage>& pass_of(const Plan& plan, Direction direction) {
  return direction == Direction::forward ? plan.forward : plan.backward;
}

// Calls `visit(stage, number)`. The numbers count through the forward pass and on through the
// backward one.
template <typename Visit>
void for_each_stage(const Plan& plan, Visit visit) {
  Index number = 0;
  for (const auto* pass : {&plan.forward, &plan.backward}) {
    for (const Stage& stage : *pass) visit(stage, number++);
  }
}

// A pure function: no MPI, no data, no device. It refuses a case whose parts don't fit together.
Plan make_plan(const Case& source);

// The first step that reads a tensor, which is the last to add to its gradient; 0 if none does.
int first_use(const Plan& plan, int tensor);

Traffic traffic_of(const Plan& plan, const Stage& stage);
Traffic traffic_of(const Plan& plan, const std::vector<Stage>& pass);

}  // namespace distop
