#include "plan/cost_model.hpp"

#include "plan/liveness.hpp"

namespace distop {
namespace {

double block_bytes(const Value& value, Index position) {
  auto bytes = static_cast<double>(size_of(value.dtype));
  for (const Index extent : value.shape_at(position)) bytes *= static_cast<double>(extent);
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

// By rank. A block that lies in another takes no memory of its own.
std::vector<double> peaks_of(const Plan& plan) {
  // The ranks go in batches, so that a million of them need little memory here.
  constexpr Index blocks_in_a_batch = 1 << 18;
  Index blocks = 1;
  for (const Value& value : plan.values) blocks += value.layout->mesh.size();
  const Index batches = std::min(ceil_div(blocks, blocks_in_a_batch), plan.world_size);
  std::vector<double> peaks(plan.world_size);
  for (Index batch = 0; batch < batches; ++batch) {
    const Residences residences = residences_of(plan, batch, batches);
    std::vector<std::vector<Occupancy>> by_rank(ceil_div(plan.world_size - batch, batches));
    for (std::size_t value = 0; value < residences.size(); ++value) {
      for (const Residence& block : residences[value]) {
        if (block.host != no_value) continue;
        by_rank[block.rank / batches].push_back(
            {block.lifetime, block_bytes(plan.values[value], block.position)});
      }
    }
    for (Index n = 0; n < std::ssize(by_rank); ++n)
      peaks[batch + n * batches] = peak_of(by_rank[n]);
  }
  return peaks;
}

}  // namespace

double largest_block_bytes(const Value& value) {
  auto bytes = static_cast<double>(size_of(value.dtype) * std::max<Index>(value.depth, 1));
  for (const Cut& cut : value.layout->cuts) {
    bytes *= static_cast<double>(cut.longest());
  }
  return bytes;
}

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

RankCosts rank_costs_of(const Plan& plan) {
  std::vector<double> memory(plan.world_size);
  std::vector<double> flops(plan.world_size);
  for (const Value& value : plan.values) {
    if (!value.kept || value.view_of != no_value) continue;
    const Mesh& mesh = value.layout->mesh;
    for (Index position = 0; position < mesh.size(); ++position) {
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
  RankCosts costs{
      .memory = spread_of(memory), .peak = spread_of(peaks_of(plan)), .flops = spread_of(flops)};
  costs.idle_ranks = std::ranges::count(costs.flops.most > 0 ? flops : memory, 0.0);
  return costs;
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

}  // namespace distop
