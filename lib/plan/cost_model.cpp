#include "plan/cost_model.hpp"

#include "plan/block_sizes.hpp"
#include "plan/peak_memory.hpp"

namespace distop {
namespace {

Spread spread_of(const std::vector<double>& values) {
  Spread spread;
  for (const double value : values) {
    spread.most = std::max(spread.most, value);
    spread.mean += value / static_cast<double>(values.size());
  }
  return spread;
}

// One rank's part of a stage.
struct Duty {
  Index rank = 0;
  double flops = 0;
  double bytes = 0;  // that it reads and writes in its own memory
  Traffic sent = {};
  Traffic received = {};

  bool communicates() const { return sent.messages + received.messages > 0; }
  // Arithmetic and memory traffic overlap, and so do sending and receiving.
  double seconds(const Rates& rates) const {
    return std::max(flops / rates.flops, bytes / rates.memory_bandwidth) +
           static_cast<double>(std::max(sent.messages, received.messages)) * rates.latency +
           std::max(sent.bytes, received.bytes) / rates.bandwidth;
  }
};

std::vector<Duty> duties_on(const Mesh& mesh) {
  std::vector<Duty> duties(mesh.size());
  for (Index position = 0; position < mesh.size(); ++position)
    duties[position].rank = mesh.rank_at(position);
  return duties;
}

std::vector<Duty> duties_in(const Plan& plan, const KernelStage& kernel) {
  const Mesh& mesh = plan.values[kernel.writes[0]].layout->mesh;
  std::vector<Duty> duties = duties_on(mesh);
  const auto element = static_cast<double>(size_of(plan.values[kernel.writes[0]].dtype));
  for (Index position = 0; position < mesh.size(); ++position) {
    if (kernel.flops) duties[position].flops = kernel.flops(position);
    if (kernel.scratch) duties[position].bytes = 2 * element * kernel.scratch(position);
  }
  for (const auto* values : {&kernel.reads, &kernel.writes}) {
    for (const ValueId id : *values) {
      const Value& value = plan.values[id];
      const std::vector<double> bytes = block_bytes(value);
      for (Duty& duty : duties) {
        if (const auto position = value.layout->mesh.position_of(duty.rank))
          duty.bytes += bytes[*position];
      }
    }
  }
  return duties;
}

// A message is read at one end and written at the other. What a rank keeps is copied, unless it
// lies in place.
std::vector<Duty> duties_in(const Plan& plan, const MoveStage& stage,
                            const std::vector<bool>& is_in_place) {
  const Loads loads = stage.move.loads(size_of(plan.values[stage.from].dtype));
  const Mesh& senders = stage.move.from().mesh;
  const Mesh& receivers = stage.move.to().mesh;
  std::vector<Duty> duties = duties_on(receivers);
  for (Index position = 0; position < receivers.size(); ++position) {
    const double copied = is_in_place[position] ? 0 : loads.own_bytes[position];
    duties[position].received = loads.received[position];
    duties[position].bytes = loads.received[position].bytes + 2 * copied;
  }
  for (Index position = 0; position < senders.size(); ++position) {
    const Index rank = senders.rank_at(position);
    const auto as_receiver = receivers.position_of(rank);
    Duty& duty = as_receiver ? duties[*as_receiver] : duties.emplace_back(Duty{.rank = rank});
    duty.sent = loads.sent[position];
    duty.bytes += duty.sent.bytes;
  }
  return duties;
}

// Each rank has a clock, which its part of each stage advances. The ranks that communicate in a
// stage start when the last of them is ready, and end with the busiest. The others go on alone.
class Clocks {
 public:
  explicit Clocks(Index ranks) : times_(ranks) {}

  double latest() const { return latest_; }

  void advance(const std::vector<Duty>& duties, const Rates& rates) {
    double start = 0;
    double longest = 0;
    for (const Duty& duty : duties) {
      if (!duty.communicates()) continue;
      start = std::max(start, times_[duty.rank]);
      longest = std::max(longest, duty.seconds(rates));
    }
    for (const Duty& duty : duties) {
      double& time = times_[duty.rank];
      time = duty.communicates() ? start + longest : time + duty.seconds(rates);
      latest_ = std::max(latest_, time);
    }
  }

 private:
  std::vector<double> times_;
  double latest_ = 0;
};

// A sum for each rank. It is emptied in the time that it took to fill, however many ranks there
// are.
class RankSums {
 public:
  explicit RankSums(Index ranks) : sums_(ranks) {}

  void add(Index rank, double term) {
    if (sums_[rank] == 0) used_.push_back(rank);
    sums_[rank] += term;
  }
  Spread take() {
    Spread spread;
    for (const Index rank : std::exchange(used_, {})) {
      spread.most = std::max(spread.most, sums_[rank]);
      spread.mean += std::exchange(sums_[rank], 0) / static_cast<double>(sums_.size());
    }
    return spread;
  }

 private:
  std::vector<double> sums_;
  std::vector<Index> used_;
};

// Fills in all that `costs` says of one pass, and adds its arithmetic to `flops`, by rank.
void walk_pass(const Plan& plan, Direction direction, const MemoryUse& memory, const Rates& rates,
               Clocks& clocks, Costs& costs, std::vector<double>& flops) {
  const bool is_forward = direction == Direction::forward;
  const auto part_of = [&](Cost& cost) -> PassCosts& {
    return is_forward ? cost.forward : cost.backward;
  };
  const std::vector<Stage>& pass = pass_of(plan, direction);
  const std::size_t first_number = is_forward ? 0 : plan.forward.size();
  PassCosts& whole = part_of(costs.whole);
  RankSums busy(plan.world_size);
  RankSums busy_in_step(plan.world_size);
  for (std::size_t i = 0; i < pass.size(); ++i) {
    const auto* moving = std::get_if<MoveStage>(&pass[i].action);
    const std::vector<Duty> duties =
        moving != nullptr ? duties_in(plan, *moving, memory.is_in_place[first_number + i])
                          : duties_in(plan, std::get<KernelStage>(pass[i].action));
    PassCosts& step = part_of(costs.by_step[pass[i].step]);
    StageLoad& load = costs.by_stage[static_cast<int>(direction)].emplace_back();
    for (const Duty& duty : duties) {
      load = {std::max(load.flops, duty.flops), std::max(load.bytes, duty.bytes)};
      flops[duty.rank] += duty.flops;
      busy.add(duty.rank, duty.seconds(rates));
      busy_in_step.add(duty.rank, duty.seconds(rates));
      step.traffic += duty.received;
      whole.traffic += duty.received;
    }
    const double before = clocks.latest();
    clocks.advance(duties, rates);
    step.seconds += clocks.latest() - before;
    whole.seconds += clocks.latest() - before;
    if (i + 1 == pass.size() || pass[i + 1].step != pass[i].step) step.busy = busy_in_step.take();
  }
  whole.busy = busy.take();
}

std::vector<double> kept_bytes_by_rank(const Plan& plan) {
  std::vector<double> kept(plan.world_size);
  for (const Value& value : plan.values) {
    if (!value.kept || value.view_of != no_value) continue;
    const std::vector<double> bytes = block_bytes(value);
    for (Index position = 0; position < std::ssize(bytes); ++position)
      kept[value.layout->mesh.rank_at(position)] += bytes[position];
  }
  return kept;
}

}  // namespace

Costs costs_of(const Plan& plan, const Rates& rates) {
  const MemoryUse memory = memory_use_of(plan);
  Costs costs;
  for (const double peak : memory.peak_by_step) costs.by_step.emplace_back().peak_bytes = peak;
  std::vector<double> flops(plan.world_size);
  Clocks clocks(plan.world_size);
  for (const Direction direction : {Direction::forward, Direction::backward})
    walk_pass(plan, direction, memory, rates, clocks, costs, flops);
  const std::vector<double> kept = kept_bytes_by_rank(plan);
  costs.memory = spread_of(kept);
  costs.peak = spread_of(memory.peak_by_rank);
  costs.whole.peak_bytes = costs.peak.most;
  costs.flops = spread_of(flops);
  costs.idle_ranks = std::ranges::count(costs.flops.most > 0 ? flops : kept, 0.0);
  return costs;
}

}  // namespace distop
