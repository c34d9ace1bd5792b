#include "check/sum_dtype.hpp"

#include <set>

#include "plan/op_info.hpp"

namespace distop {
namespace {

// Different values, so that a right program has them all narrow less than once in a million.
constexpr std::size_t least_evidence = 32;

Array whole_of_value(CaseReference& reference, const Tensor& tensor, ValueId value) {
  return read_patch(reference.operands().reader_of(tensor, value),
                    {0, whole_box(tensor.layout->shape)});
}

bool has_nonzero(const Array& whole, const Block& block) {
  bool found = false;
  for_each_shared_run(block, whole_box(whole.shape), [&](Index, Index first, Index count) {
    const auto run = std::span(whole.values).subspan(first, count);
    found = found || std::ranges::any_of(run, [](double value) { return value != 0; });
  });
  return found;
}

// A rank whose block is empty, or gets no gradient, adds only zeros.
bool has_terms_on_several_ranks(CaseReference& reference, int index, int input) {
  const Plan& plan = reference.plan();
  const Step& step = plan.steps[index];
  const Use& use = step.inputs[input];
  if (!use.touched) return use.early_roundings > 0;
  const Tensor& y = plan.tensors[step.outputs[0].tensor];
  if (!y.differentiable) return false;
  const Layout& of_y = *step.outputs[0].touched;
  Dims axes;  // along which the ranks share the sum
  for (const Index axis : use.touched->replica_axes()) {
    if (!of_y.replica_axes().contains(axis)) axes.push_back(axis);
  }
  const Use& first = step.inputs[0];
  const Tensor& x = plan.tensors[first.tensor];
  const Array xs = whole_of_value(reference, x, x.value);
  const Array dy = whole_of_value(reference, y, y.gradient);
  const bool x_is_factor = input == 1 && step.request->op->multiplies;
  std::set<Index> parts;
  for (Index position = 0; position < of_y.mesh.size() && parts.size() < 2; ++position) {
    if (!has_nonzero(dy, of_y.held_at(position))) continue;
    if (x_is_factor && !has_nonzero(xs, first.touched->held_at(position))) continue;
    parts.insert(of_y.mesh.place(axes, of_y.mesh.coordinates(position)));
  }
  return parts.size() > 1;
}

bool is_summed_by_ranks(CaseReference& reference, const Result& result) {
  for (const int index : steps_making(reference.plan(), result)) {
    const std::vector<Use>& inputs = reference.plan().steps[index].inputs;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (inputs[i].tensor == result.tensor && inputs[i].differentiable &&
          has_terms_on_several_ranks(reference, index, i))
        return true;
    }
  }
  return false;
}

// What the elements show whose terms have not cancelled. Parts that cancel leave few digits in any
// dtype.
struct Evidence {
  std::set<double> values;  // as many as it takes
  Index elements = 0;
  Index rounded_twice = 0;  // those that are not the right value, rounded once
  std::optional<Mismatch> worst;
};

void weigh(const BlockMap& map, const CombinedBlock& block, const reference::Estimate& want,
           DType narrow, Evidence& evidence) {
  const double most_bound = std::max(32 * format_of(narrow).unit, 0x1p-12);
  map.for_each_run(block.position, [&](Index in_block, Index in_whole, Index count) {
    for (Index i = 0; i < count; ++i) {
      const double got = block.values.values[in_block + i];
      const double right = want.value.values[in_whole + i];
      const double bound = want.bound_at(in_whole + i);
      if (!std::isfinite(got - right) || !(bound < most_bound * std::abs(right))) continue;
      ++evidence.elements;
      if (evidence.values.size() < least_evidence) evidence.values.insert(std::abs(got));
      if (got == rounded_to(narrow, right)) continue;
      ++evidence.rounded_twice;
      const std::optional<Mismatch>& worst = evidence.worst;
      if (worst && std::abs(got - right) <= std::abs(worst->got - worst->want)) continue;
      evidence.worst = {map.layout().mesh.rank_at(block.position),
                        map.block_of(block.position).index_at(in_block + i), got, right, bound};
    }
  });
}

}  // namespace

std::optional<Check> test_dtype_of_sum(CaseReference& reference, const Result& result) {
  const Tensor& tensor = reference.plan().tensors[result.tensor];
  const DType narrow = tensor.dtype;
  const bool is_wider = format_of(tensor.gradient_dtype).unit < format_of(narrow).unit;
  if (!result.is_gradient() || !is_wider || !is_summed_by_ranks(reference, result))
    return std::nullopt;

  const BlockReader& held = reference.blocks_of(result);
  const BlockMap& map = held.map();
  Check check;
  check.tensor = result.name;
  check.aspect = fmt::format("summed in {}", name_of(tensor.gradient_dtype));
  check.step = result.step;
  const auto is_narrow = [&](double x) { return std::isnan(x) || rounded_to(narrow, x) == x; };
  const std::vector<CombinedBlock> blocks = combine(map.layout(), held.read_blocks(), map.dtype());
  for (const CombinedBlock& block : blocks) check.elements += block.values.size();
  check.sensitivity.finite = check.elements;
  const auto is_all_narrow = [&](const CombinedBlock& block) {
    return std::ranges::all_of(block.values.values, is_narrow);
  };
  if (!std::ranges::all_of(blocks, is_all_narrow)) return check;

  const reference::Estimate want = reference.expected_whole(result);
  Evidence evidence;
  for (const CombinedBlock& block : blocks) weigh(map, block, want, narrow, evidence);
  // The whole sum may have been formed in a wide accumulator and rounded once. Only elements next
  // to a tie then differ.
  const bool is_rounded_once =
      evidence.elements > 0 && 16 * evidence.rounded_twice < evidence.elements;
  if (is_rounded_once) return check;
  if (evidence.values.size() < least_evidence) {
    check.inconclusive =
        fmt::format("it holds only {0} numbers, but too few to tell whether it was summed in {0}",
                    name_of(narrow));
    return check;
  }
  check.passed = false;
  check.mismatches = evidence.rounded_twice;
  check.region = map.box_of(0);
  check.worst = evidence.worst;
  check.diagnosis = fmt::format(
      "Every element is a {0} number, and was rounded more than once: the ranks' parts were summed "
      "in {0}. Convert them to {1} before they are added, and keep the sum in {1}.",
      name_of(narrow), name_of(tensor.gradient_dtype));
  return check;
}

}  // namespace distop
