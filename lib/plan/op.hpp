#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "kernels/compute.hpp"
#include "plan/case.hpp"
#include "plan/padding.hpp"

// An op is a description: its loops, which range of each operand a range of the loops touches, and
// its local kernels. Layouts and all communication follow from that.
namespace distop {

// How one dimension of an operand follows the loops. With no loop it is needed whole.
//
// It runs through its loops as a flat index does, the first being the outermost: channels in groups
// are {group, channel within it}. Neighbouring dimensions with the same loops do so together.
struct Access {
  Dims loops;
  // Which of them alone may take over a cut of the dimension; by default any.
  std::optional<int> dealt = {};
  std::function<Range(Range)> reach = nullptr;  // from a range of its one loop, if not the identity
  PadMode padding = PadMode::zeros;             // what a reach beyond the tensor reads
};

// A statistic that has other elements along one dimension than its loop has, such as one for each
// group of channels. Both functions start from the layout that its loops would give it. Blocks that
// overlap as they are written are added up.
struct Arrangement {
  int dim;
  std::function<Layout(Layout)> as_written;
  std::function<Layout(Layout)> as_read;
};

struct Operand {
  Dims shape;
  std::vector<Access> dims;
  Reduce reduce = Reduce::sum;  // how the results of ranks that share a reduced loop combine
  bool differentiable = true;
  bool rounds_twice = false;  // a kernel rounds this output, or this input's gradient, midway
  Domain domain;
  Dims unrelated;              // loops that an output lacks without being reduced over them
  std::optional<DType> dtype;  // of a result, if not the op's
  // An output that is a statistic's value. Where the ranks must combine that anyway, they do so
  // once, for the output and for the backward pass.
  std::optional<int> statistic;
  std::string name;  // these two of a statistic
  std::optional<Arrangement> arrangement;

  // Dimension d follows loops[d]; -1 is no loop.
  static Operand along(const Dims& extents, const Dims& loops);
  // Dimension d follows loop d.
  static Operand along_all(const Dims& extents);

  bool has_loop(Index loop) const;
};

// An operand or its gradient.
struct Slot {
  Slot(int index, bool is_gradient = false)  // NOLINT(google-explicit-constructor)
      : operand(index), gradient(is_gradient) {}

  int operand;
  bool gradient;
};

inline Slot grad(int operand) { return {operand, true}; }

struct Call {
  Backend& backend;
  const std::vector<View>& reads;
  const std::vector<View>& writes;
  Block loops;         // this rank's share
  bool first_summand;  // where a term that is added once belongs
};

// A result is partial along the mesh axes that cut a loop which the kernel's reads have and the
// result lacks. A statistic is combined across those before the next kernel reads it.
struct Kernel {
  std::string name;
  std::vector<Slot> reads;
  std::vector<Slot> writes;
  std::function<void(const Call&)> run;
  // Views come with one dimension per loop, of length 1 where the operand lacks it.
  bool by_loops = false;
  double flops = 1;  // for each point of its loops
  // How many points it visits for these lengths of the loops, if not all.
  std::function<double(const Dims& extents)> points = nullptr;
  // The elements of a copy that it makes of an operand, on any backend, for those lengths.
  std::function<double(const Dims& extents)> scratch = nullptr;
  // What `run` does, if that is one map. Neighbouring maps become one stage.
  std::optional<MapStep> map = {};
};

Kernel map_kernel(std::string name, Formula formula, Slot result, std::vector<Slot> arguments,
                  std::vector<double> constants = {}, Reduce reduce = Reduce::sum);

struct Op {
  Dims loops;
  // `work` lays out the first of the loops, this many; 0 where the op takes no `work`.
  int work_loops = 0;
  // Its kernels take each block for a box. Otherwise only a loop that has a `reach` is one range,
  // and along the others a view's origin says no more than where it starts.
  bool needs_boxes = false;
  AddedPositions added;
  // It works on each summand of a partial input, and so leaves its output partial.
  bool keeps_summands = false;
  // An op that only moves data may put this beside its inputs' elements.
  std::optional<double> constant;
  std::vector<Operand> operands;  // the inputs, then the outputs, then statistics
  std::vector<Kernel> forward;
  std::vector<Kernel> backward;
  // A quicker one that reads the outputs, for the dtypes in which those have lost no digits.
  std::vector<Kernel> backward_from_outputs;

  int add(Operand operand) {
    operands.push_back(std::move(operand));
    return static_cast<int>(operands.size()) - 1;
  }
  // A float64 operand that only the kernels see.
  int add_statistic(std::string name, Operand operand, Reduce reduce = Reduce::sum);
  // Two more of those, each with the forward kernel that makes it. This one is a scalar.
  int add_constant(double value);
  // This one has, at each place along a loop, the index in the whole tensor.
  int add_indices(int loop);
};

// What an op is described for.
struct OpRequest {
  struct Input {
    std::string name;
    std::string path;
    std::optional<Dims> shape;
  };

  const Params& params;
  std::vector<Input> inputs;

  // Refuses the case if the scenario leaves it out, or if it has too few or too many dimensions.
  const Dims& shape(int input, int least_dims = 0, int most_dims = max_tensor_dims) const;
  template <typename... Arguments>
  [[noreturn]] void mismatch(int input, fmt::format_string<Arguments...> format,
                             Arguments&&... arguments) const {
    throw_error(Code::shape_mismatch, inputs[input].path + ".shape", format,
                fmt::make_format_args(arguments...));
  }
};

// 0, 1, ..., count - 1.
Dims counting(int count);
// An axis of a tensor with `ndim` dimensions, counted from the front.
int axis_of(const Params& params, std::string_view name, int ndim, Index entry = 0);
// The same for a list, which may not name an axis twice.
Dims distinct_axes(const Params& params, std::string_view name, int ndim);
// A parameter that is one number or one per dimension.
const Param& per_dim(const Params& params, std::string_view name, int ndim);
// The loops of a tensor that NumPy's rules broadcast to the first `count` of `extents`.
Dims broadcast_loops(const Dims& shape, const Dims& extents, int count);
std::optional<Dims> broadcast_shape(const Dims& a, const Dims& b);

}  // namespace distop
