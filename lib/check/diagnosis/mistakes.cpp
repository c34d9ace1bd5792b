#include "check/diagnosis/mistakes.hpp"

#include <set>

#include "check/diagnosis/blockwise.hpp"
#include "check/expected/step_reference.hpp"
#include "plan/op_info.hpp"
#include "reference/ops/registry.hpp"

namespace distop {
namespace {

using reference::Patch;
using reference::Query;
using reference::Reader;
using Mistakes = std::vector<Mistake>;

void change_values(Reader& reader, const std::function<double(double)>& change) {
  if (!reader) return;
  reader.read = [read = reader.read, change](const Patch& patch, double* values) {
    read(patch, values);
    std::transform(values, values + volume(patch.box.shape), values, change);
  };
}

void add_lookalikes(const Plan& plan, Mistakes& mistakes) {
  std::set<std::string> names;
  for (const Step& step : plan.steps) {
    if (!step.request->op->from_plugin) names.insert(step.request->op->name);
  }
  for (const std::string& name : names) {
    for (const reference::Lookalike& other : reference::lookalikes_of(name)) {
      const auto op = [&plan, name,
                       make = other.make](int index) -> std::unique_ptr<reference::ReferenceOp> {
        const Step& step = plan.steps[index];
        if (step.request->op->name != name) return nullptr;
        reference::Problem problem = problem_of(plan, step);
        problem.shards = shards_of(*plan.tensors[step.inputs[0].tensor].layout);
        return make(problem);
      };
      mistakes.push_back({.cause = other.cause, .op = op});
    }
  }
}

// Tensor cores cut a float32 to 10 bits, and libraries may round it first.
void add_tf32(const Plan& plan, Mistakes& mistakes) {
  const auto multiplies = [](const Step& step) {
    return step.request->op->multiplies && step.dtype == DType::float32;
  };
  if (std::ranges::none_of(plan.steps, multiplies)) return;
  for (const std::uint32_t half_a_digit : {0x1000U, 0U}) {
    const auto shortened = [half_a_digit](double value) -> double {
      const auto bits = same_bits<std::uint32_t>(static_cast<float>(value));
      return std::isfinite(value) ? same_bits<float>((bits + half_a_digit) & ~0x1fffU) : value;
    };
    const auto alter = [=, &plan](int step, Query& query) {
      if (!multiplies(plan.steps[step])) return;
      for (std::size_t i = 0; i < std::min<std::size_t>(query.inputs.size(), 2); ++i)
        change_values(query.inputs[i], shortened);
      if (query.index > 1) return;  // a bias's gradient is a plain sum
      for (Reader& dy : query.output_gradients) change_values(dy, shortened);
    };
    mistakes.push_back({.cause =
                            "It is what factors cut to 10 bits give: the program multiplies in "
                            "TF32. Turn that off, or check with --tf32.",
                        .alter = alter});
  }
}

// An operand that is only added, such as a bias, counts once.
void add_miscounted_terms(const CaseReference& reference, int index, Mistakes& mistakes) {
  const Plan& plan = reference.plan();
  const Step& step = plan.steps[index];
  std::set<Index> counts{0, step.outputs[0].ranks_per_sum, plan.world_size};
  for (const Use& use : step.inputs) counts.insert(plan.tensors[use.tensor].layout->summands());
  counts.erase(1);
  for (int input = 0; input < std::ssize(step.inputs) && step.inputs.size() > 1; ++input) {
    if (reference.op(index).cofactors(input) != std::vector<int>()) continue;
    const std::string& name = plan.tensors[step.inputs[input].tensor].name;
    for (const Index count : counts) {
      const auto alter = [=](int altered, Query& query) {
        if (altered != index) return;
        change_values(query.inputs[input], [count](double value) {
          return count == 0 ? 0 : value * static_cast<double>(count);
        });
      };
      const std::string cause =
          count == 0 ? fmt::format("It is what leaving out {} gives.", name)
                     : fmt::format(
                           "{0} counts {1} times: each of {1} ranks added it to its own "
                           "summand. Add it once, after the sum.",
                           name, count);
      mistakes.push_back({.cause = cause, .alter = alter});
    }
  }
}

void add_local_blocks(const Plan& plan, int index, Mistakes& mistakes) {
  const Step& step = plan.steps[index];
  if (!can_run_blockwise(step)) return;
  const auto add = [&](std::string cause, Reduce reduce) {
    const auto op = [&plan, index, reduce](int asked) {
      return asked == index ? blockwise_reference(plan, plan.steps[index], reduce) : nullptr;
    };
    mistakes.push_back({.cause = std::move(cause), .op = op});
  };
  if (step.request->op->reads_positions) {
    return add(
        "It is what positions that start at 0 on each rank give. Use each element's index in the "
        "whole tensor; under zigzag a rank has two ranges of those.",
        Reduce::sum);
  }
  add(fmt::format("It is what each rank gets from its own block of {} alone: the statistics or the "
                  "count of the local block were used, not those of the whole tensor.",
                  plan.tensors[step.inputs[0].tensor].name),
      Reduce::sum);
  if (step.ranks_per_statistic > 1) return;
  add("It is what a mean of the ranks' own means gives, which is wrong for uneven blocks. Add the "
      "ranks' sums, and divide by the whole count.",
      Reduce::avg);
}

// Puts NaN into each block's lines along `dim` that are all -inf. Returns a rank that has one.
std::optional<Index> poison_masked_lines(const Layout& layout, int dim, Array& x) {
  const Dims strides = row_major_strides(layout.shape);
  std::optional<Index> rank;
  for (Index position = 0; position < layout.mesh.size(); ++position) {
    const Block block = layout.held_at(position);
    if (block.size() == 0) continue;
    const Span along = block.span(dim);
    Dims lines = block.shape();
    lines[dim] = 1;
    for_each_index(lines, [&](const Dims& line) {
      double* first = &x.values[dot(block.index_at(ravel(line, block.shape())), strides)];
      for (Index i = 0; i < along.held(); ++i) {
        if (first[(along.index_at(i) - along.first()) * strides[dim]] != -HUGE_VAL) return;
      }
      *first = NAN;
      rank = rank.value_or(layout.mesh.rank_at(position));
    });
  }
  return rank;
}

}  // namespace

Mistakes common_mistakes(const CaseReference& reference, const JudgeOptions& options) {
  // Each costs a run of the whole case.
  constexpr std::size_t most_mistakes = 64;
  const Plan& plan = reference.plan();
  Mistakes mistakes;
  add_lookalikes(plan, mistakes);
  if (!options.arithmetic.tf32) add_tf32(plan, mistakes);
  for (int step = static_cast<int>(plan.steps.size()) - 1; step >= 0; --step) {
    add_local_blocks(plan, step, mistakes);
    add_miscounted_terms(reference, step, mistakes);
  }
  mistakes.resize(std::min(mistakes.size(), most_mistakes));
  return mistakes;
}

Mistakes masked_blocks(CaseReference& reference) {
  const Plan& plan = reference.plan();
  Mistakes mistakes;
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    if (!can_run_blockwise(step)) continue;
    const Tensor& x = plan.tensors[step.inputs[0].tensor];
    const Layout& layout = *step.inputs[0].touched;
    const Box all = whole_box(layout.shape);
    for (int dim = 0; dim < layout.shape.size(); ++dim) {
      if (layout.cuts[dim].spans.size() == 1) continue;
      const auto poisoned =
          std::make_shared<Array>(read_patch(reference.operands().reader_of(x, x.value), {0, all}));
      const std::optional<Index> rank = poison_masked_lines(layout, dim, *poisoned);
      if (!rank) continue;
      const auto alter = [=](int altered, Query& query) {
        if (altered != index) return;
        query.inputs[0].read = [=](const Patch& patch, double* values) {
          copy_shared(all, poisoned->values.data(), patch.box, values);
        };
      };
      mistakes.push_back(
          {.cause = fmt::format(
               "The NaNs follow from rows of {} in which one rank, such as rank {}, holds only "
               "-inf. The likely cause is a local maximum of -inf, since -inf - -inf is NaN.",
               x.name, *rank),
           .alter = alter});
    }
  }
  return mistakes;
}

std::optional<Mistake> broken_ties(CaseReference& reference, int n) {
  const Plan& plan = reference.plan();
  std::map<int, const BlockMap*> operands;  // by step
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    const Tensor& x = plan.tensors[plan.steps[step].inputs[0].tensor];
    if (reference.op(step).has_jumps())
      operands[step] = &reference.operands().blocks(x, x.value).map();
  }
  if (operands.empty()) return std::nullopt;
  const auto alter = [operands, n](int step, Query& query) {
    if (!operands.contains(step) || query.kind != Query::Kind::gradient) return;
    query.inputs[0].read = [read = query.inputs[0].read, map = operands.at(step), n](
                               const Patch& patch, double* values) {
      read(patch, values);
      std::vector<double> noise(volume(patch.box.shape));
      // The first two favour the last element and the first.
      const bool is_ramp = n < 2;
      const Fill fill{.kind = is_ramp ? FillKind::index : FillKind::normal, .file = {}};
      map->make(FillGenerator(fill, DType::float64, n / 2, "ties"), patch, noise.data());
      // Below the last digit of a float32, and above that of a float64.
      const double range = is_ramp ? static_cast<double>(volume(map->whole_shape())) : 4;
      const double step_size = (n % 2 == 0 ? 1e-8 : -1e-8) / range;
      for (std::size_t i = 0; i < noise.size(); ++i) {
        if (std::isfinite(values[i]))
          values[i] += step_size * noise[i] * (std::abs(values[i]) + 1e-200);
      }
    };
  };
  return Mistake{
      .cause =
          "Only elements that tie are wrong: the program sends the gradient of equal values "
          "another way than the op does. `distop ops` has each op's rule.",
      .alter = alter};
}

}  // namespace distop
