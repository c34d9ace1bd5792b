#include "plan/peak_memory.hpp"

#include <map>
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
      : plan_(plan), step_(step), residences_(residences_of(plan, first, step)) {}

  // By rank, for those that have any of it.
  std::map<Index, double> peaks_of(const Needs& needs) const {
    std::vector<std::pair<Index, ValueId>> owners;  // each after its rank
    for (const ValueId value : needs.values) {
      for (const Residence& block : residences_[value]) {
        const ValueId owner = owner_of(value, block);
        if (owner != no_value) owners.emplace_back(block.rank, owner);
      }
    }
    std::ranges::sort(owners);
    owners.erase(std::unique(owners.begin(), owners.end()), owners.end());
    std::map<Index, double> peaks;
    std::vector<Occupancy> buffers;
    for (std::size_t i = 0; i < owners.size(); ++i) {
      const auto [rank, owner] = owners[i];
      buffers.push_back(occupancy_of(owner, rank));
      if (i + 1 < owners.size() && owners[i + 1].first == rank) continue;
      add_scratch(needs, rank, buffers);
      peaks.emplace_hint(peaks.end(), rank, peak_of(buffers));
      buffers.clear();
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

  void add_scratch(const Needs& needs, Index rank, std::vector<Occupancy>& buffers) const {
    for (const auto& [number, kernel] : needs.kernels) {
      const Residence* block = block_on(residences_[kernel->writes[0]], rank, step_);
      if (block == nullptr) continue;
      const auto element = static_cast<double>(size_of(plan_.values[kernel->writes[0]].dtype));
      buffers.push_back({{number, number + 1}, element * kernel->scratch(block->position)});
    }
  }

  Occupancy occupancy_of(ValueId id, Index rank) const {
    const Residence& block = *block_on(residences_[id], rank, step_);
    const Value& value = plan_.values[id];
    auto bytes = static_cast<double>(size_of(value.dtype));
    for (const Index extent : value.shape_at(block.position)) bytes *= static_cast<double>(extent);
    return {block.lifetime, bytes};
  }

  const Plan& plan_;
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
    for (const auto& [rank, peak] : batch.peaks_of(whole)) use.peak_by_rank[rank] = peak;
    for (std::size_t s = 0; s < by_step.size(); ++s) {
      for (const auto& [rank, peak] : batch.peaks_of(by_step[s]))
        use.peak_by_step[s] = std::max(use.peak_by_step[s], peak);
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
