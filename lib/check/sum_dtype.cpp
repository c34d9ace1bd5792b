#include "check/sum_dtype.hpp"

#include <set>

#include "check/expected/hidden_values.hpp"

namespace distop {
namespace {

using reference::Patch;
using reference::Query;

// Different values. A right program has so many, and no wide one, less than once in a million.
constexpr std::size_t least_evidence = 16;

// Where the ranks add up a gradient: an input of a step.
struct Sum {
  int step;
  int input;
};

struct Sums {
  std::vector<Sum> all;
  DType narrow;  // the coarsest of the tensors from there back to the gradient's own
};

// The mesh axes along which ranks share the sum for an input of a described op.
Dims summing_axes(const Step& step, const Use& input) {
  Dims axes;
  for (const Index axis : input.touched->replica_axes()) {
    const Layout& of_y = *step.outputs[0].touched;
    if (!of_y.replica_axes().contains(axis) && of_y.mesh.shape()[axis] > 1) axes.push_back(axis);
  }
  return axes;
}

bool is_summed_by_ranks(const Plan& plan, const Step& step, const Use& input) {
  if (plan.tensors[step.outputs[0].tensor].rankwise()) return input.early_roundings > 0;
  return input.touched && !summing_axes(step, input).empty();
}

// Those of a tensor, and of the hidden copies that carry its gradient.
Sums sums_of(const Subject& subject, int tensor) {
  const Plan& plan = subject.plan();
  Sums sums{{}, plan.tensors[tensor].dtype};
  std::set<int> copies{tensor};
  for (int s = 0; s < std::ssize(plan.steps); ++s) {
    const Step& step = plan.steps[s];
    const Tensor& y = plan.tensors[step.outputs[0].tensor];
    for (int i = 0; i < std::ssize(step.inputs) && step.runs_backward; ++i) {
      const Use& use = step.inputs[i];
      if (!copies.contains(use.tensor) || !use.differentiable) continue;
      if (is_summed_by_ranks(plan, step, use)) sums.all.push_back({s, i});
      if (!step.carries_gradient || subject.shows(y.gradient)) continue;
      copies.insert(step.outputs[0].tensor);
      sums.narrow = coarser_of(sums.narrow, y.dtype);
    }
  }
  return sums;
}

// The ranks of a sum take turns in two halves, as the squares of a chessboard do.
Index half_of(const Mesh& mesh, const Dims& axes, Index position) {
  const Dims at = mesh.coordinates(position);
  Index steps = 0;
  for (const Index axis : axes) steps += at[axis];
  return steps % 2;
}

// Makes dy zero where the ranks of one half hold it.
void leave_out(const Plan& plan, const Sum& sum, Index half, reference::Reader& dy) {
  const Step& step = plan.steps[sum.step];
  const Tensor& y = plan.tensors[step.outputs[0].tensor];
  if (y.rankwise()) {
    const Mesh& mesh = y.layout->mesh;
    Dims all;
    for (int axis = 0; axis < mesh.shape().size(); ++axis) all.push_back(axis);
    dy.read = [read = dy.read, mesh, all, half](const Patch& patch, double* values) {
      if (half_of(mesh, all, patch.array) != half) return read(patch, values);
      std::fill_n(values, volume(patch.box.shape), 0);
    };
    return;
  }
  const Layout& layout = *step.outputs[0].touched;
  const Dims axes = summing_axes(step, step.inputs[sum.input]);
  const Box all = whole_box(layout.shape);
  const auto whole = std::make_shared<Array>(read_patch(dy, {0, all}));
  for (Index position = 0; position < layout.mesh.size(); ++position) {
    if (half_of(layout.mesh, axes, position) != half) continue;
    for_each_shared_run(layout.held_at(position), all, [&](Index, Index first, Index count) {
      std::fill_n(whole->values.begin() + first, count, 0);
    });
  }
  dy.read = [whole, all](const Patch& patch, double* values) {
    copy_shared(all, whole->values.data(), patch.box, values);
  };
}

// The gradient without what one half of the ranks adds to it.
Array without_half(Subject& subject, Backend& backend, const JudgeOptions& options,
                   const Result& wanted, const Sums& sums, Index half) {
  const Plan& plan = subject.plan();
  const auto alter = [&](int step, Query& query) {
    for (const Sum& sum : sums.all) {
      if (query.kind == Query::Kind::gradient && sum.step == step && sum.input == query.index)
        leave_out(plan, sum, half, query.output_gradients[0]);
    }
  };
  Estimates results =
      results_of_mistake(subject, backend, options, {.cause = {}, .alter = alter}, {wanted.value});
  return std::move(results.at(wanted.value).value);
}

// Whether the halves' sum has more digits than they do. It need not where one of them is as good as
// zero, or where they are equal.
bool adds_digits(double a, double b, DType narrow) {
  const double least = format_of(narrow).unit * (std::abs(a) + std::abs(b));
  return std::min({std::abs(a), std::abs(b), std::abs(a - b)}) > least;
}

// Parts that cancel leave a number that ends in zeros, and subnormal ones add up exactly. Either is
// narrow in whatever dtype it was summed.
bool uses_all_digits(double value, DType narrow) {
  const FloatFormat format = format_of(narrow);
  if (!std::isfinite(value) || std::abs(value) * format.unit < format.smallest) return false;
  const double last_digit = std::ldexp(2 * format.unit, std::ilogb(value));
  return std::fmod(std::abs(value) / last_digit, 2) == 1;
}

// What the elements show that several ranks add to.
struct Evidence {
  Index elements = 0;
  Index rounded_again = 0;  // those that are not the right value, rounded once
  std::set<double> values;  // that a wide sum would rarely give; as many as it takes
  std::optional<Mismatch> worst;
};

Evidence weigh(const BlockMap& map, const std::vector<CombinedBlock>& blocks,
               const reference::Estimate& want, const std::array<Array, 2>& without, DType narrow) {
  Evidence evidence;
  const auto add = [&](const CombinedBlock& block, Index in_block, Index in_whole) {
    const double got = block.values.values[in_block];
    const double right = want.value.values[in_whole];
    if (!adds_digits(right - without[0].values[in_whole], right - without[1].values[in_whole],
                     narrow))
      return;
    ++evidence.elements;
    const double rounded = rounded_to(narrow, right);
    if (evidence.values.size() < least_evidence && rounded != right && uses_all_digits(got, narrow))
      evidence.values.insert(std::abs(got));
    if (got == rounded) return;
    ++evidence.rounded_again;
    const std::optional<Mismatch>& worst = evidence.worst;
    if (worst && std::abs(got - right) <= std::abs(worst->got - worst->want)) return;
    evidence.worst = {map.layout().mesh.rank_at(block.position),
                      map.block_of(block.position).index_at(in_block), got, right,
                      want.bound_at(in_whole)};
  };
  for (const CombinedBlock& block : blocks) {
    map.for_each_run(block.position, [&](Index in_block, Index in_whole, Index count) {
      for (Index i = 0; i < count; ++i) add(block, in_block + i, in_whole + i);
    });
  }
  return evidence;
}

void conclude(const Evidence& evidence, DType narrow, DType wide, Check& check) {
  if (evidence.values.size() < least_evidence) {
    check.inconclusive =
        fmt::format("it holds only {0} numbers, but too few tell whether it was summed in {0}",
                    name_of(narrow));
    return;
  }
  // The whole sum may have been formed in a wide accumulator. Only elements next to a tie then
  // differ.
  if (16 * evidence.rounded_again < evidence.elements) {
    check.inconclusive = fmt::format(
        "it is the right result rounded to {}, which hides the dtype of its sum", name_of(narrow));
    return;
  }
  check.passed = false;
  check.mismatches = evidence.rounded_again;
  check.worst = evidence.worst;
  check.diagnosis = fmt::format(
      "Every element is a {0} number: the ranks' parts were summed in {0}, or their sum was "
      "rounded "
      "to it. Convert them to {1} before they are added, and keep the sum in {1}.",
      name_of(narrow), name_of(wide));
}

}  // namespace

std::optional<Check> test_dtype_of_sum(CaseReference& reference, const Result& result,
                                       Backend& backend, const JudgeOptions& options) {
  const Tensor& tensor = reference.plan().tensors[result.tensor];
  if (!result.is_gradient()) return std::nullopt;
  const Sums sums = sums_of(reference.subject(), result.tensor);
  const DType narrow = sums.narrow;
  const DType wide = tensor.gradient_dtype;
  if (sums.all.empty() || coarser_of(wide, narrow) == wide) return std::nullopt;

  const BlockReader& held = reference.blocks_of(result);
  const BlockMap& map = held.map();
  Check check;
  check.tensor = result.name;
  check.aspect = fmt::format("summed in {}", name_of(wide));
  check.step = result.step;
  const std::vector<CombinedBlock> blocks = combine(map.layout(), held.read_blocks(), map.dtype());
  for (const CombinedBlock& block : blocks) check.elements += block.values.size();
  check.sensitivity.finite = check.elements;
  const auto is_narrow = [&](double x) { return std::isnan(x) || rounded_to(narrow, x) == x; };
  const auto is_all_narrow = [&](const CombinedBlock& block) {
    return std::ranges::all_of(block.values.values, is_narrow);
  };
  if (!std::ranges::all_of(blocks, is_all_narrow)) return check;

  const auto without = [&](Index half) {
    return without_half(reference.subject(), backend, options, result, sums, half);
  };
  const Evidence evidence =
      weigh(map, blocks, reference.expected_whole(result), {without(0), without(1)}, narrow);
  if (evidence.elements == 0) return std::nullopt;
  conclude(evidence, narrow, wide, check);
  if (!check.passed) check.region = map.box_of(0);
  return check;
}

}  // namespace distop
