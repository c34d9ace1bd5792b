#include "ops/load.hpp"

#include <fmt/core.h>

#include "ops/registry.hpp"

namespace distop {
namespace {

double block_bytes(const Value& value, Index position) {
  auto bytes = static_cast<double>(size_of(value.dtype));
  for (const Index extent : value.shape_at(position)) bytes *= static_cast<double>(extent);
  return bytes;
}

double largest_block_bytes(const Value& value) {
  auto bytes = static_cast<double>(size_of(value.dtype) * std::max<Index>(value.depth, 1));
  for (const Cut& cut : value.layout->cuts) {
    bytes *= static_cast<double>(std::ranges::max(cut.spans, {}, &Span::held).held());
  }
  return bytes;
}

Spread spread_of(const std::vector<double>& values) {
  Spread spread;
  for (const double value : values) {
    spread.most = std::max(spread.most, value);
    spread.mean += value / static_cast<double>(values.size());
  }
  return spread;
}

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

double total_elements(const Value& value) {
  const Layout& layout = *value.layout;
  double elements = static_cast<double>(layout.mesh.size() * std::max<Index>(value.depth, 1));
  for (const Cut& cut : layout.cuts) {
    double sum = 0;
    for (const Span& span : cut.spans) sum += static_cast<double>(span.held());
    elements *= sum / static_cast<double>(cut.spans.size());
  }
  return elements;
}

double most_flops(const Plan& plan, const Stage& stage) {
  const auto* kernel = std::get_if<KernelStage>(&stage.action);
  double most = 0;
  if (kernel == nullptr || !kernel->flops) return most;
  for (Index position = 0; position < plan.values[kernel->writes[0]].layout->mesh.size();
       ++position) {
    most = std::max(most, kernel->flops(position));
  }
  return most;
}

double most_bytes(const Plan& plan, const Stage& stage) {
  if (const auto* moving = std::get_if<MoveStage>(&stage.action)) {
    const Value& from = plan.values[moving->from];
    const Value& to = plan.values[moving->to];
    // A value in between shares its memory with the other side, so only what travels is touched.
    if (from.kept && to.kept) return largest_block_bytes(from) + largest_block_bytes(to);
    return 2 * traffic_of(plan, stage).bytes / static_cast<double>(to.layout->mesh.size());
  }
  const auto& kernel = std::get<KernelStage>(stage.action);
  double bytes = 0;
  for (const auto* values : {&kernel.reads, &kernel.writes}) {
    for (const ValueId value : *values) bytes += largest_block_bytes(plan.values[value]);
  }
  return bytes;
}

Load load_of(const Plan& plan) {
  std::vector<double> memory(plan.world_size);
  std::vector<double> flops(plan.world_size);
  for (const Value& value : plan.values) {
    const Mesh& mesh = value.layout->mesh;
    for (Index position = 0; value.kept && value.view_of == no_value && position < mesh.size();
         ++position) {
      memory[mesh.rank_at(position)] += block_bytes(value, position);
    }
  }
  for (const auto* pass : {&plan.forward, &plan.backward}) {
    for (const Stage& stage : *pass) {
      const auto* kernel = std::get_if<KernelStage>(&stage.action);
      if (kernel == nullptr || !kernel->flops) continue;
      const Mesh& mesh = plan.values[kernel->writes[0]].layout->mesh;
      for (Index position = 0; position < mesh.size(); ++position)
        flops[mesh.rank_at(position)] += kernel->flops(position);
    }
  }
  Load load{spread_of(memory), spread_of(flops)};
  load.idle_ranks = std::ranges::count(load.flops.most > 0 ? flops : memory, 0.0);
  return load;
}

// A stage lasts as long as its slowest rank: the busier side of a move, or for a kernel the slower
// of its arithmetic and its memory traffic.
double estimated_seconds(const Plan& plan, const std::vector<Stage>& pass, const Rates& rates) {
  double seconds = 0;
  for (const Stage& stage : pass) {
    seconds += std::max(most_flops(plan, stage) / rates.flops,
                        most_bytes(plan, stage) / rates.memory_bandwidth);
    if (const auto* moving = std::get_if<MoveStage>(&stage.action)) {
      const Traffic traffic = traffic_of(plan, stage);
      const auto ranks = static_cast<double>(
          std::min(moving->move.from().mesh.size(), moving->move.to().mesh.size()));
      seconds += std::ceil(static_cast<double>(traffic.messages) / ranks) * rates.latency +
                 traffic.bytes / ranks / rates.bandwidth;
    }
  }
  return seconds;
}

Words warnings_of(const Plan& plan, const Load& load) {
  Words warnings;
  if (load.idle_ranks > 0) {
    warnings.push_back(fmt::format("{} of {} ranks are idle: they {}", load.idle_ranks,
                                   plan.world_size,
                                   load.flops.most > 0 ? "compute nothing" : "hold nothing"));
  }
  for (const Tensor& tensor : plan.tensors) {
    const std::string& op =
        plan.steps[first_use(plan, static_cast<int>(&tensor - plan.tensors.data()))]
            .request->op->name;
    if (tensor.reach && op != "slice" && op != "concat")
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

Halo halo_at(const Layout& layout, const Reach& reach, Index position) {
  const Box block = layout.block(position);
  const Dims zeros = Dims::filled(block.shape.size(), 0);
  Halo halo{{block.start, zeros}, zeros, zeros, zeros, zeros};
  if (volume(reach.work.block(position).shape) == 0) return halo;
  halo.needs = reach.needs.block(position);
  for (int d = 0; d < block.shape.size(); ++d) {
    const Range need = halo.needs.range(d);
    halo.before[d] = std::max<Index>(block.start[d] - need.start, 0);
    halo.after[d] = std::max<Index>(need.stop - block.range(d).stop, 0);
    halo.padding_before[d] = std::max<Index>(-need.start, 0);
    halo.padding_after[d] = std::max<Index>(need.stop - layout.shape[d], 0);
  }
  return halo;
}

std::vector<Send> sends_at(const Tensor& tensor, Index position) {
  std::vector<Send> sends;
  if (!tensor.reach) return sends;
  const Dims start = tensor.layout->block(position).start;
  tensor.reach->direct.for_each_outgoing(position, [&](const Transfer& transfer) {
    if (transfer.to_rank == transfer.from_rank) return;
    Send& send = sends.emplace_back(Send{transfer.to_rank, {start, transfer.shape}});
    for (int d = 0; d < start.size(); ++d) send.box.start[d] += transfer.from_offset[d];
  });
  std::ranges::stable_sort(sends, {}, &Send::to);
  return sends;
}

}  // namespace distop
