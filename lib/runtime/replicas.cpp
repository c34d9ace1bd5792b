#include "runtime/replicas.hpp"

#include <bit>
#include <map>

#include "core/tiles.hpp"
#include "kernels/compute.hpp"
#include "runtime/courier.hpp"
#include "runtime/host_access.hpp"

namespace distop {
namespace {

// A value that one step makes and another reads, and that has replicas.
struct Handover {
  std::string name;
  ValueId value;
  Direction direction;
  Index stage;  // the last that writes it
};

bool writes(const Stage& stage, ValueId value) {
  if (const auto* move = std::get_if<MoveStage>(&stage.action)) return move->to == value;
  return std::ranges::count(std::get<KernelStage>(stage.action).writes, value) > 0;
}

// In the order in which they are made.
std::vector<Handover> handovers_of(const Plan& plan) {
  std::vector<bool> is_read(plan.tensors.size());
  for (const Step& step : plan.steps) {
    for (const Use& use : step.inputs) is_read[use.tensor] = true;
  }
  std::vector<Handover> handovers;
  const auto include = [&](std::string name, ValueId value, Direction direction) {
    if (value == no_value || plan.values[value].layout->replicas() == 1) return;
    const std::vector<Stage>& pass = pass_of(plan, direction);
    Index stage = std::ssize(pass) - 1;
    while (stage >= 0 && !writes(pass[stage], value)) --stage;
    if (stage >= 0) handovers.push_back({std::move(name), value, direction, stage});
  };
  for (std::size_t t = 0; t < plan.tensors.size(); ++t) {
    const Tensor& tensor = plan.tensors[t];
    if (!is_read[t] || tensor.role == Tensor::Role::input || tensor.rankwise()) continue;
    include(tensor.name, tensor.value, Direction::forward);
    include(tensor.gradient_name(), tensor.gradient, Direction::backward);
  }
  std::ranges::stable_sort(handovers, {},
                           [](const Handover& h) { return std::pair(h.direction, h.stage); });
  return handovers;
}

Index first_replica(const Layout& layout, Index position) {
  Dims coordinates = layout.mesh.coordinates(position);
  for (const Index axis : layout.replica_axes()) coordinates[axis] = 0;
  return ravel(coordinates, layout.mesh.shape());
}

// It does not depend on how the block lies in memory.
std::uint64_t digest_of(Backend& backend, const View& block) {
  constexpr std::uint64_t odd_mixer = 0x9e3779b97f4a7c15;
  std::uint64_t digest = 0;
  read_block(backend, block, [&](Range within, const double* values) {
    for (const double value : std::span(values, within.length()))
      digest = std::rotl((digest ^ same_bits<std::uint64_t>(value)) * odd_mixer, 31);
  });
  return digest;
}

bool replicas_differ(Executor& executor, ValueId value) {
  struct Digest {
    Index first_replica;
    std::uint64_t bits;
  };
  const Layout& layout = *executor.plan().values[value].layout;
  std::vector<Digest> own;
  executor.attempt([&] {
    for (const LocalBlock& block : executor.storage().blocks(value)) {
      own.push_back({.first_replica = first_replica(layout, block.position),
                     .bits = digest_of(executor.backend(), block.view)});
    }
  });
  std::map<Index, std::uint64_t> seen;
  bool differ = false;
  for (const std::string& bytes : executor.world().gather(to_bytes(own))) {
    for (const Digest& digest : from_bytes<Digest>(bytes)) {
      const std::uint64_t known = seen.try_emplace(digest.first_replica, digest.bits).first->second;
      differ |= known != digest.bits;
    }
  }
  return executor.world().broadcast_value(differ);
}

struct SetAside {
  View block;
  Scratch values;
};

// Gives this process's blocks their first replica's values, and adds their own to `aside`.
void take_first_replica(Executor& executor, ValueId value, std::vector<SetAside>& aside) {
  Backend& backend = executor.backend();
  const Layout& layout = *executor.plan().values[value].layout;
  Courier courier(executor);
  courier.run([&] {
    executor.throw_if_failed();
    std::vector<double> values;
    for (const LocalBlock& block : executor.storage().blocks(value)) {
      const Index first = first_replica(layout, block.position);
      if (first == block.position || block.view.size() == 0) continue;
      aside.push_back({block.view, Scratch(backend, block.view.dtype, block.view.shape)});
      copy(backend, block.view, aside.back().values.view);
      for_each_slab(whole_box(block.view.shape), default_tile, [&](const Box& slab, Range within) {
        values.resize(within.length());
        courier.read({{value, first, slab, values.data()}});
        copy_in(backend, values.data(), block.view.part(slab.start, slab.shape));
      });
    }
  });
}

}  // namespace

Words run_aligning_replicas(Executor& executor) {
  const std::vector<Handover> handovers = handovers_of(executor.plan());
  Words names;
  std::vector<SetAside> aside;
  for (const Direction direction : {Direction::forward, Direction::backward}) {
    Index done = 0;
    for (const Handover& handover : handovers) {
      if (handover.direction != direction) continue;
      executor.run(direction, Range{done, handover.stage + 1});
      done = handover.stage + 1;
      if (!replicas_differ(executor, handover.value)) continue;
      names.push_back(handover.name);
      take_first_replica(executor, handover.value, aside);
    }
    executor.run(direction, Range{done, std::ssize(pass_of(executor.plan(), direction))});
  }
  executor.attempt([&] {
    for (const SetAside& own : aside) copy(executor.backend(), own.values.view, own.block);
  });
  return names;
}

}  // namespace distop
