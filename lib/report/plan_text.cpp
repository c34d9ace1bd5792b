#include <map>

#include "plan/halos.hpp"
#include "plan/op_info.hpp"
#include "plan/warnings.hpp"
#include "report/case_text.hpp"
#include "report/table.hpp"

namespace distop {
namespace {

constexpr Index most_ranks_listed = 16;
constexpr std::size_t most_groups = 32;

std::string widths_text(const char* label, const Dims& before, const Dims& after) {
  Words widths;
  for (int d = 0; d < before.size(); ++d) {
    if (before[d] + after[d] > 0)
      widths.push_back(fmt::format("dim {}: {}+{}", d, before[d], after[d]));
  }
  return widths.empty() ? "" : fmt::format("  {} ({})", label, join(widths));
}

std::string rank_text(const Tensor& tensor, Index position) {
  const Layout& layout = *tensor.layout;
  const Block block = layout.held_at(position);
  std::string text = fmt::format("    rank {}: {} shape {}", layout.mesh.rank_at(position),
                                 to_text(block), to_text(block.shape()));
  if (layout.summands() > 1) text += fmt::format("  summand {}", layout.summand_at(position));
  if (!tensor.reach) return text + "\n";
  const Halo halo = halo_at(layout, *tensor.reach, position);
  text += halo.needs.size() == 0 ? "  needs nothing" : "  needs " + to_text(halo.needs);
  text += widths_text("halo", halo.before, halo.after) +
          widths_text("of it padding", halo.padding_before, halo.padding_after) + "\n";
  for (const Send& send : sends_at(tensor, position)) {
    text += fmt::format("      sends {} to rank {}\n", to_text(send.spans), send.to);
  }
  return text;
}

// Ranks whose blocks have the same shape and the same halos make one line.
std::string groups_text(const Tensor& tensor) {
  const Layout& layout = *tensor.layout;
  std::map<std::vector<Index>, std::pair<Index, Index>> groups;  // to their size and first position
  std::vector<Index> key;
  for (Index n = 0; n < layout.mesh.size(); ++n) {
    const Index position = layout.mesh.position_by_rank(n);
    const Dims shape = layout.local_shape(position);
    key.assign(shape.begin(), shape.end());
    if (tensor.reach) {
      const Halo halo = halo_at(layout, *tensor.reach, position);
      for (const Dims& widths : {halo.before, halo.after})
        key.insert(key.end(), widths.begin(), widths.end());
    }
    ++groups.try_emplace(key, 0, position).first->second.first;
  }
  std::vector<std::pair<Index, Index>> sorted;
  sorted.reserve(groups.size());
  for (const auto& group : groups) sorted.push_back(group.second);
  std::ranges::sort(sorted, {},
                    [](const auto& group) { return std::pair(-group.first, group.second); });
  std::string text;
  for (std::size_t i = 0; i < std::min(sorted.size(), most_groups); ++i) {
    const auto [count, position] = sorted[i];
    text += fmt::format("    {} like rank {}: shape {}", counted(count, "rank"),
                        layout.mesh.rank_at(position), to_text(layout.local_shape(position)));
    if (tensor.reach) {
      const Halo halo = halo_at(layout, *tensor.reach, position);
      text += widths_text("halo", halo.before, halo.after);
    }
    text += "\n";
  }
  if (sorted.size() > most_groups)
    text +=
        fmt::format("    and {} more kinds; --rank shows any one\n", sorted.size() - most_groups);
  return text;
}

// Only what differs from the case's dtype is said.
std::string dtypes_text(const Plan& plan, const Tensor& tensor) {
  std::string text;
  if (tensor.dtype != plan.source->dtype) text += fmt::format("; {}", name_of(tensor.dtype));
  if (tensor.differentiable && tensor.gradient_dtype != tensor.dtype)
    text += fmt::format("; {} in {}", tensor.gradient_name(), name_of(tensor.gradient_dtype));
  return text;
}

std::string tensor_text(const Plan& plan, const Tensor& tensor, std::optional<Index> only_rank) {
  const Layout& layout = *tensor.layout;
  std::string text =
      tensor.grid
          ? fmt::format("  {}: rank-wise on grid {}", tensor.name, to_text(*tensor.grid))
          : fmt::format("  {} {} on {}", tensor.name, to_text(layout.shape), to_text(layout));
  text += dtypes_text(plan, tensor) + "\n";
  if (only_rank) {
    const auto position = layout.mesh.position_of(*only_rank);
    return text + (position ? rank_text(tensor, *position)
                            : fmt::format("    rank {} holds none of it\n", *only_rank));
  }
  if (layout.mesh.size() > most_ranks_listed) return text + groups_text(tensor);
  if (!tensor.rankwise() && !tensor.reach &&
      same_blocks(layout, replicated(layout.mesh, layout.shape)))
    return text;
  for (Index n = 0; n < layout.mesh.size(); ++n)
    text += rank_text(tensor, layout.mesh.position_by_rank(n));
  return text + diagram_text(tensor);
}

std::string traffic_text(const Traffic& traffic) {
  return traffic.messages == 0
             ? "nothing travels"
             : counted(traffic.messages, "message") + ", " + bytes_text(traffic.bytes);
}

struct PassLine {
  std::string why;
  std::optional<Traffic> traffic = {};
  Index rounds = 0;
};

// The groups of a collective each have a stage, and are shown as one. So are the rounds of a loop.
std::string pass_text(const Plan& plan, const char* name, const std::vector<Stage>& pass,
                      std::optional<int> only_step) {
  std::vector<PassLine> lines;
  Traffic total;
  std::size_t step_start = 0;
  for (std::size_t i = 0; i < pass.size(); ++i) {
    const Stage& stage = pass[i];
    if (stage.step != only_step.value_or(stage.step)) continue;
    if (i > 0 && stage.step != pass[i - 1].step) step_start = lines.size();
    const std::string why =
        (plan.source->chain && !only_step ? fmt::format("step {}: ", stage.step) : "") + stage.why;
    auto line = std::ranges::find(lines.begin() + static_cast<Index>(step_start), lines.end(), why,
                                  &PassLine::why);
    if (line == lines.end() || (!plan.tensors[0].rankwise() && stage.round == 0))
      line = lines.insert(lines.end(), {why});
    if (stage.round > 0) ++line->rounds;
    if (!std::holds_alternative<MoveStage>(stage.action)) continue;
    const Traffic traffic = traffic_of(plan, stage);
    if (!line->traffic) line->traffic.emplace();
    *line->traffic += traffic;
    total += traffic;
  }
  std::string text = fmt::format("  {}: {}\n", name, traffic_text(total));
  for (const auto& [why, traffic, rounds] : lines) {
    const std::string what = rounds == 0 ? why : why + ", in " + counted(rounds, "round");
    text += traffic ? fmt::format("    move    {}: {}\n", what, traffic_text(*traffic))
                    : fmt::format("    kernel  {}\n", what);
  }
  return text;
}

std::string passes_text(const Plan& plan, std::optional<int> only_step) {
  return pass_text(plan, "forward", plan.forward, only_step) +
         (plan.backward.empty() ? "" : pass_text(plan, "backward", plan.backward, only_step));
}

std::string step_text(const Plan& plan, int index, const Cost& cost,
                      std::optional<Index> only_rank) {
  const Step& step = plan.steps[index];
  std::string text = fmt::format("  step {}: {} = {}({})\n", index, join(step.request->out),
                                 step.request->op->name, join(step.request->in));
  for (const Use& use : step.inputs) text += tensor_text(plan, as_read(plan, use), only_rank);
  for (const Use& use : step.outputs) {
    Tensor result = plan.tensors[use.tensor];
    result.reach = nullptr;  // which is a later step's
    text += tensor_text(plan, result, only_rank);
  }
  return text + passes_text(plan, index) +
         fmt::format(
             "  memory: {} on the fullest rank\n  estimate: {}; the busiest rank works {:.2f} "
             "times the mean\n",
             bytes_text(cost.peak_bytes), ms_text(cost.seconds()), cost.imbalance());
}

std::string overview_text(const Plan& plan, const Costs& costs) {
  return chain_text(plan, &costs) +
         "  n/p: cut into p parts; xN: N replicas; forward, backward: bytes sent. --step N shows "
         "one in full.\n" +
         fmt::format("  forward: {}; backward: {}\n", traffic_text(costs.whole.forward.traffic),
                     traffic_text(costs.whole.backward.traffic));
}

}  // namespace

std::string plan_text(const Plan& plan, const Costs& costs, const Detail& detail) {
  const bool shows_all = !plan.source->chain || detail.step == "all";
  if (const auto step = find_step(plan, detail.step); step && !shows_all)
    return step_text(plan, *step, costs.by_step[*step], detail.only_rank);
  std::string text;
  if (shows_all || detail.only_rank) {
    for (const Tensor& tensor : plan.tensors) text += tensor_text(plan, tensor, detail.only_rank);
    text += passes_text(plan, std::nullopt);
  } else {
    text = overview_text(plan, costs);
  }
  text += fmt::format("  per rank: at most {} of tensors and gradients ({:.2f} times the mean)",
                      bytes_text(costs.memory.most), costs.memory.imbalance());
  if (costs.flops.most > 0)
    text += fmt::format(", {:.3g} operations ({:.2f} times the mean)", costs.flops.most,
                        costs.flops.imbalance());
  text += fmt::format("\n  peak memory: {} on the fullest rank, with the buffers in between",
                      bytes_text(costs.peak.most));
  text += fmt::format("\n  estimated step: {}\n", ms_text(costs.whole.seconds()));
  for (const std::string& warning : warnings_of(plan, costs))
    text += "  warning: " + warning + "\n";
  return text;
}

}  // namespace distop
