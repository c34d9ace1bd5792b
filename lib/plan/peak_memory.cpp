#include "plan/peak_memory.hpp"

#include <set>

#include "plan/liveness.hpp"

namespace distop {
namespace {

// The values and the kernels with scratch that a step has, or the whole plan.
struct Needs {
  std::set<ValueId> values;
  std::vector<std::pair<Index, const KernelStage*>> kernels;  // each after its stage's number

  void add(const Stage& stage, Index number) {
    if (const auto* moving = std::get_if<MoveStage>(&stage.action)) {
      values.insert({moving->from, moving->to});
      return;
    }
    const auto& kernel = std::get<KernelStage>(stage.action);
    values.insert(kernel.reads.begin(), kernel.reads.end());
    values.insert(kernel.writes.begin(), kernel.writes.end());
    if (kernel.scratch) kernels.emplace_back(number, &kernel);
  }
};

// The blocks of the ranks first, first + step, first + 2 step, ...
class RankBatch {
 public:
  RankBatch(const Plan& plan, Index first, Index step)
      : plan_(plan), first_(first), step_(step), residences_(residences_of(plan, first, step)) {}

  // For each of its ranks in turn.
  std::vector<double> peaks_of(const Needs& needs) const {
    std::vector<std::vector<Occupancy>> buffers(ceil_div(plan_.world_size - first_, step_));
    std::vector<std::vector<ValueId>> owners(buffers.size());
    for (const ValueId value : needs.values) {
      for (const Residence& block : residences_[value]) {
        const ValueId owner = owner_of(value, block);
        if (owner != no_value) owners[block.rank / step_].push_back(owner);
      }
    }
    for (const auto& [number, kernel] : needs.kernels) {
      const auto element = static_cast<double>(size_of(plan_.values[kernel->writes[0]].dtype));
      for (const Residence& block : residences_[kernel->writes[0]]) {
        buffers[block.rank / step_].push_back(
            {{number, number + 1}, element * kernel->scratch(block.position)});
      }
    }
    std::vector<double> peaks;
    peaks.reserve(buffers.size());
    for (Index n = 0; n < std::ssize(buffers); ++n) {
      std::ranges::sort(owners[n]);
      owners[n].erase(std::unique(owners[n].begin(), owners[n].end()), owners[n].end());
      for (const ValueId owner : owners[n])
        buffers[n].push_back(occupancy_of(owner, first_ + n * step_));
      peaks.push_back(peak_of(buffers[n]));
    }
    return peaks;
  }

  void mark_in_place(const MoveStage& stage, std::vector<bool>& by_position) const {
    by_position.resize(stage.move.to().mesh.size());
    for (const Residence& target : residences_[stage.to]) {
      const Residence* source = block_on(residences_[stage.from], target.rank, step_);
      by_position[target.position] =
          source != nullptr && (target.host == stage.from || source->host == stage.to);
    }
  }

 private:
  // The value whose memory a block lies in. An empty view may have none.
  ValueId owner_of(ValueId value, const Residence& block) const {
    for (const Residence* at = &block; at != nullptr;) {
      if (at->host == no_value) return value;
      value = at->host;
      at = block_on(residences_[value], block.rank, step_);
    }
    return no_value;
  }

  Occupancy occupancy_of(ValueId id, Index rank) const {
    const Residence& block = *block_on(residences_[id], rank, step_);
    const Value& value = plan_.values[id];
    auto bytes = static_cast<double>(size_of(value.dtype));
    for (const Index extent : value.shape_at(block.position)) bytes *= static_cast<double>(extent);
    return {block.lifetime, bytes};
  }

  const Plan& plan_;
  Index first_;
  Index step_;
  Residences residences_;
};

}  // namespace

MemoryUse memory_use_of(const Plan& plan) {
  Needs whole;
  std::vector<Needs> by_step(plan.source->chain ? plan.steps.size() : 0);
  Index blocks = 1;
  for (ValueId value = 0; value < std::ssize(plan.values); ++value) {
    whole.values.insert(value);
    blocks += plan.values[value].layout->mesh.size();
  }
  for_each_stage(plan, [&](const Stage& stage, Index number) {
    whole.add(stage, number);
    if (plan.source->chain) by_step[stage.step].add(stage, number);
  });

  MemoryUse use;
  use.peak_by_rank.resize(plan.world_size);
  use.peak_by_step.resize(plan.steps.size());
  use.is_in_place.resize(plan.forward.size() + plan.backward.size());
  // The ranks go in batches, so that a million of them need little memory here.
  constexpr Index blocks_in_a_batch = 1 << 18;
  const Index batches = std::min(ceil_div(blocks, blocks_in_a_batch), plan.world_size);
  for (Index first = 0; first < batches; ++first) {
    const RankBatch batch(plan, first, batches);
    const std::vector<double> peaks = batch.peaks_of(whole);
    for (Index n = 0; n < std::ssize(peaks); ++n) use.peak_by_rank[first + n * batches] = peaks[n];
    for (std::size_t s = 0; s < by_step.size(); ++s) {
      use.peak_by_step[s] =
          std::max(use.peak_by_step[s], std::ranges::max(batch.peaks_of(by_step[s])));
    }
    for_each_stage(plan, [&](const Stage& stage, Index number) {
      if (const auto* moving = std::get_if<MoveStage>(&stage.action))
        batch.mark_in_place(*moving, use.is_in_place[number]);
    });
  }
  if (!plan.source->chain) use.peak_by_step = {std::ranges::max(use.peak_by_rank)};
  return use;
}

}  // namespace distop
