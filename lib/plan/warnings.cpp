#include "plan/warnings.hpp"

#include "plan/op_info.hpp"

namespace distop {
namespace {

// The parts of each dimension tell all that these two warnings need.
void warn_of_reach(const Tensor& tensor, const Reach& reach, Words& warnings) {
  for (int d = 0; d < tensor.layout->shape.size(); ++d) {
    const Index extent = tensor.layout->shape[d];
    const std::vector<Span>& blocks = tensor.layout->cuts[d].spans;
    const std::vector<Span>& needs = reach.needs.cuts[d].spans;
    bool far = false;
    Index unread = 0;
    Index read_to = 0;
    for (Index i = 0; i < std::ssize(needs); ++i) {
      const Range need = clip(needs[i].range(), {0, extent});
      if (need.empty()) continue;
      unread += std::max<Index>(need.start - read_to, 0);
      read_to = std::max(read_to, need.stop);
      if (blocks.size() != needs.size()) continue;
      far |= (i > 0 && need.start < blocks[i - 1].start) ||
             (i + 1 < std::ssize(blocks) && need.stop > blocks[i + 1].range().stop);
    }
    unread += extent - read_to;
    if (far) {
      warnings.push_back(
          fmt::format("a halo of {} reaches past the next neighbour along dimension {}: an "
                      "exchange between neighbours only would be wrong",
                      tensor.name, d));
    }
    if (unread > 0 && reach.needs.cuts[d].spans[0].repeats == 1) {
      warnings.push_back(
          fmt::format("no window reads {} of the {} positions of {} along dimension {}", unread,
                      extent, tensor.name, d));
    }
  }
}

bool holds_whole(const Layout& layout) {
  return std::ranges::equal(layout.cuts, layout.shape, [](const Cut& cut, Index extent) {
    return std::ranges::max(cut.spans, {}, &Span::held).held() == extent;
  });
}

}  // namespace

Words warnings_of(const Plan& plan, const RankCosts& costs) {
  Words warnings;
  if (costs.idle_ranks > 0) {
    warnings.push_back(fmt::format("{} of {} ranks are idle: they {}", costs.idle_ranks,
                                   plan.world_size,
                                   costs.flops.most > 0 ? "compute nothing" : "hold nothing"));
  }
  for (int index = 0; index < std::ssize(plan.tensors); ++index) {
    const Tensor& tensor = plan.tensors[index];
    if (tensor.reach && !plan.steps[first_use(plan, index)].request->op->only_shifts)
      warn_of_reach(tensor, *tensor.reach, warnings);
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
