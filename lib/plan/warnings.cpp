#include "plan/warnings.hpp"

#include <numeric>

#include "plan/block_sizes.hpp"
#include "plan/op_info.hpp"

namespace distop {
namespace {

std::vector<Index> in_order_of_start(const Cut& cut) {
  std::vector<Index> parts(cut.spans.size());
  std::iota(parts.begin(), parts.end(), 0);
  std::ranges::stable_sort(parts, {}, [&](Index part) { return cut.spans[part].first(); });
  return parts;
}

// The parts of each dimension tell all that these two warnings need.
void warn_of_reach(const Tensor& tensor, const Reach& reach, Words& warnings) {
  for (int d = 0; d < tensor.layout->shape.size(); ++d) {
    const Index extent = tensor.layout->shape[d];
    const Cut& held = tensor.layout->cuts[d];
    const Cut& needed = reach.needs.cuts[d];
    if (held.has_pieces() || needed.has_pieces()) continue;
    const bool correspond = tensor.needs_halos() && held.spans.size() == needed.spans.size();
    const std::vector<Index> parts = in_order_of_start(correspond ? held : needed);
    bool far = false;
    Index unread = 0;
    Index read_to = 0;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Range need = clip(needed.spans[parts[i]].range(), {0, extent});
      if (need.empty()) continue;
      unread += std::max<Index>(need.start - read_to, 0);
      read_to = std::max(read_to, need.stop);
      if (!correspond) continue;
      far |= (i > 0 && need.start < held.spans[parts[i - 1]].first()) ||
             (i + 1 < parts.size() && need.stop > held.spans[parts[i + 1]].range().stop);
    }
    unread += extent - read_to;
    if (far) {
      warnings.push_back(
          fmt::format("a halo of {} reaches past the next neighbour along dimension {}: an "
                      "exchange between neighbours only would be wrong",
                      tensor.name, d));
    }
    if (unread > 0) {
      warnings.push_back(
          fmt::format("no window reads {} of the {} positions of {} along dimension {}", unread,
                      extent, tensor.name, d));
    }
  }
}

bool holds_whole(const Layout& layout) {
  return std::ranges::equal(layout.cuts, layout.shape,
                            [](const Cut& cut, Index extent) { return cut.longest() == extent; });
}

}  // namespace

Words warnings_of(const Plan& plan, const Costs& costs) {
  Words warnings = plan.warnings;
  if (costs.idle_ranks > 0) {
    warnings.push_back(fmt::format("{} of {} ranks are idle: they {}", costs.idle_ranks,
                                   plan.world_size,
                                   costs.flops.most > 0 ? "compute nothing" : "hold nothing"));
  }
  for (int index = 0; index < std::ssize(plan.tensors); ++index) {
    const Tensor& tensor = plan.tensors[index];
    if (tensor.reach && !plan.steps[first_use(plan, index)].request->op->only_shifts)
      warn_of_reach(tensor, *tensor.reach, warnings);
    // A halo exchange has no kernel that needs a plain cut, and so touches nothing.
    const bool has_kernel = plan.steps[first_use(plan, index)].inputs[0].touched != nullptr;
    if (!tensor.reach && !tensor.halo_widths.empty() && has_kernel) {
      warnings.push_back(fmt::format(
          "{} is read at shifted places along a dimension that is cut into pieces, so the op works "
          "on a plain cut: whole pieces travel, not only halos",
          tensor.name));
    }
  }
  for (const Stage& stage : plan.forward) {
    const auto* moving = std::get_if<MoveStage>(&stage.action);
    if (moving == nullptr || !plan.values[moving->from].kept ||
        plan.values[moving->from].view_of != no_value)
      continue;
    if (!holds_whole(moving->move.from()) && holds_whole(moving->move.to())) {
      warnings.push_back(fmt::format("the stage \"{}\" gathers a whole tensor of {} on one rank",
                                     stage.why,
                                     bytes_text(largest_block_bytes(plan.values[moving->to]))));
    }
  }
  return warnings;
}

}  // namespace distop
