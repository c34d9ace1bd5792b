#include "plan/liveness.hpp"

namespace distop {
namespace {

// By value: how many stages read it.
std::vector<int> count_readers(const Plan& plan) {
  std::vector<int> readers(plan.values.size());
  for_each_stage(plan, [&](const Stage& stage, Index) {
    if (const auto* moving = std::get_if<MoveStage>(&stage.action)) {
      ++readers[moving->from];
    } else {
      for (const ValueId value : std::get<KernelStage>(stage.action).reads) ++readers[value];
    }
  });
  return readers;
}

// Calls `visit(position)` for those ranks of a mesh, in ascending order.
template <typename Visit>
void for_each_position(const Mesh& mesh, Index first, Index step, Visit visit) {
  // To look a rank up in a listed mesh costs as much as passing over a few dozen.
  if (mesh.size() / 32 <= mesh.highest_rank() / step) {
    for (Index n = 0; n < mesh.size(); ++n) {
      const Index position = mesh.position_by_rank(n);
      if (mesh.rank_at(position) % step == first) visit(position);
    }
    return;
  }
  for (Index rank = first; rank <= mesh.highest_rank(); rank += step) {
    if (const auto position = mesh.position_of(rank)) visit(*position);
  }
}

bool is_disjoint(const Layout& layout) {
  for (int d = 0; d < layout.shape.size(); ++d) {
    if (!coverage_of(layout.cuts[d], layout.shape[d]).is_exact()) return false;
  }
  return true;
}

// These speak of a block's memory, and so of all that share it.
struct Tenants {
  bool is_kept = false;        // a tensor or a gradient lies there
  bool is_read_again = false;  // something there has more readers than the move that left from it
};

// Lets the two ends of a move share memory on each rank where one block contains the other. What
// the rank would send to itself is then in place already:
//
//   a cut, or a sum onto a cut       a halo, or a gather
//   [ source [ target ]    ]         [ target [ source ]    ]
//   the target lies in the source    the source is allocated within the target
//
// Three things forbid it.
// - Summands that arrive are added to the rank's own, which spoils the source. So nothing else may
//   need that memory: no later stage, no check, and no other rank, as one whose target overlaps
//   this one would.
// - No two tensors or gradients share memory, not even by way of a third value. The checks
//   overwrite one and still read the others.
// - A block lies in at most one other, and only a target that is filled whole can hold its source.
void share_memory(const Plan& plan, const MoveStage& stage, Index step, Residences& residences,
                  std::vector<std::vector<Tenants>>& tenants) {
  const Value& from = plan.values[stage.from];
  const Value& to = plan.values[stage.to];
  if (from.dtype != to.dtype || to.depth > 0 || from.view_of != no_value ||
      to.view_of != no_value) {
    return;
  }
  const Move& move = stage.move;
  if (move.combines() && !is_disjoint(*to.layout)) return;
  for (std::size_t i = 0; i < residences[stage.to].size(); ++i) {
    Residence& target = residences[stage.to][i];
    Residence* source = block_on(residences[stage.from], target.rank, step);
    if (source == nullptr) continue;
    Tenants& of_source = tenants[stage.from][source - residences[stage.from].data()];
    Tenants& of_target = tenants[stage.to][i];
    if (move.combines() && (of_source.is_kept || of_source.is_read_again)) continue;
    if (of_source.is_kept && of_target.is_kept) continue;
    const Block sent = from.layout->held_at(source->position);
    const Block received = to.layout->held_at(target.position);
    if (!sent.is_box() || !received.is_box() || sent.size() == 0 || received.size() == 0) continue;
    const bool target_within = sent.box().contains(received.box());
    const bool source_within = received.box().contains(sent.box()) && source->host == no_value &&
                               !move.combines() && move.covers(target.position);
    if ((!target_within && !source_within) || !move.is_own_source(target.position)) continue;

    if (target_within) {
      target.host = stage.from;
    } else {
      source->host = stage.to;
    }
    of_source.is_kept |= of_target.is_kept;
    of_target.is_kept |= of_source.is_kept;
    of_target.is_read_again |= of_source.is_read_again;
  }
}

void extend_lives_of_hosts(Residences& residences, Index step) {
  for (const std::vector<Residence>& blocks : residences) {
    for (const Residence& block : blocks) {
      for (ValueId host = block.host; host != no_value;) {
        Residence* around = block_on(residences[host], block.rank, step);
        if (around == nullptr) break;  // an empty view may lie on a rank that has no block
        around->lifetime = hull_of(around->lifetime, block.lifetime);
        host = around->host;
      }
    }
  }
}

}  // namespace

std::vector<Range> lifetimes_of(const Plan& plan) {
  std::vector<Range> lifetimes(plan.values.size());
  for_each_stage(plan, [&](const Stage& stage, Index number) {
    const auto use = [&](ValueId value) {
      Range& lifetime = lifetimes[value];
      lifetime = {lifetime.empty() ? number : lifetime.start, number + 1};
    };
    if (const auto* moving = std::get_if<MoveStage>(&stage.action)) {
      use(moving->from);
      use(moving->to);
    } else {
      std::ranges::for_each(std::get<KernelStage>(stage.action).reads, use);
      std::ranges::for_each(std::get<KernelStage>(stage.action).writes, use);
    }
  });
  const Range throughout{0, std::ssize(plan.forward) + std::ssize(plan.backward) + 1};
  for (std::size_t value = 0; value < lifetimes.size(); ++value) {
    // One that no stage uses is an end of a movement, which only its test touches.
    if (plan.values[value].kept || lifetimes[value].empty()) lifetimes[value] = throughout;
  }
  // A step is judged from the sum that it got of a partial input.
  for (const Step& step : plan.steps) {
    for (const Use& use : step.inputs) {
      if (use.local != no_value && plan.tensors[use.tensor].layout->summands() > 1)
        lifetimes[use.local] = throughout;
    }
  }
  return lifetimes;
}

double peak_of(const std::vector<Occupancy>& buffers) {
  std::vector<std::pair<Index, double>> changes;
  changes.reserve(2 * buffers.size());
  for (const auto& [lifetime, bytes] : buffers) {
    changes.emplace_back(lifetime.start, bytes);
    changes.emplace_back(lifetime.stop, -bytes);
  }
  std::ranges::sort(changes);  // at one stage, those that are freed come first
  double live = 0;
  double peak = 0;
  for (const auto& change : changes) {
    live += change.second;
    peak = std::max(peak, live);
  }
  return peak;
}

Residences residences_of(const Plan& plan, Index first, Index step) {
  const std::vector<Range> lifetimes = lifetimes_of(plan);
  const std::vector<int> readers = count_readers(plan);
  Residences residences(plan.values.size());
  std::vector<std::vector<Tenants>> tenants;
  tenants.reserve(plan.values.size());
  for (std::size_t id = 0; id < plan.values.size(); ++id) {
    const Value& value = plan.values[id];
    const Mesh& mesh = value.layout->mesh;
    residences[id].reserve(ceil_div(mesh.size(), step));
    for_each_position(mesh, first, step, [&](Index position) {
      residences[id].push_back({.rank = mesh.rank_at(position),
                                .position = position,
                                .host = value.view_of,
                                .lifetime = lifetimes[id]});
    });
    tenants.emplace_back(residences[id].size(),
                         Tenants{.is_kept = value.kept, .is_read_again = readers[id] > 1});
  }
  for_each_stage(plan, [&](const Stage& stage, Index) {
    if (const auto* move = std::get_if<MoveStage>(&stage.action))
      share_memory(plan, *move, step, residences, tenants);
  });
  extend_lives_of_hosts(residences, step);
  return residences;
}

}  // namespace distop
