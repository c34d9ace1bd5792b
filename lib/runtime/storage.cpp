#include "runtime/storage.hpp"

#include "kernels/compute.hpp"

namespace distop {
namespace {

std::vector<LocalBlock> local_blocks(const Value& value, const World& world) {
  const Mesh& mesh = value.layout->mesh;
  std::vector<LocalBlock> blocks;
  blocks.reserve(ceil_div(mesh.size(), world.size()));
  const auto add = [&](Index position) {
    View view = View::dense(nullptr, value.dtype, value.shape_at(position));
    if (value.depth == 0) view.origin = value.layout->block(position).start;
    blocks.push_back({mesh.rank_at(position), position, view});
  };
  if (mesh.size() <= mesh.highest_rank() / world.size()) {
    for (Index n = 0; n < mesh.size(); ++n) {
      if (world.owns(mesh.rank_at(mesh.position_by_rank(n)))) add(mesh.position_by_rank(n));
    }
    return blocks;
  }
  for (Index rank = world.process(); rank <= mesh.highest_rank(); rank += world.size()) {
    if (const auto position = mesh.position_of(rank)) add(*position);
  }
  return blocks;
}

bool is_tiled(const Layout& layout) {
  for (int d = 0; d < layout.shape.size(); ++d) {
    if (!is_tiling(layout.cuts[d], layout.shape[d])) return false;
  }
  return true;
}

Box box_of(const LocalBlock& block) { return {block.view.origin, block.view.shape}; }

// For each block, the value whose block on the same rank it lies in.
using Hosts = std::vector<std::vector<ValueId>>;
// For each block, whether its memory is a tensor's or a gradient's. No two of those share any, also
// by way of a third value, so that the checks may overwrite one and still read the others.
using Taken = std::vector<std::vector<bool>>;

void share_memory(const Plan& plan, const MoveStage& stage, const Storage& storage, Hosts& hosts,
                  Taken& taken) {
  const Value& from = plan.values[stage.from];
  const Value& to = plan.values[stage.to];
  if (from.dtype != to.dtype || to.depth > 0 || from.view_of != no_value ||
      to.view_of != no_value) {
    return;
  }
  const Move& move = stage.move;
  // Adding in place spoils the source, and must not touch what another rank still reads.
  if (move.combines() && (from.kept || !is_tiled(*to.layout))) return;
  const std::vector<LocalBlock>& targets = storage.blocks(stage.to);
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const LocalBlock& target = targets[i];
    const LocalBlock* source = storage.find(stage.from, target.rank);
    if (source == nullptr || !from.layout->is_plain(source->position) ||
        !to.layout->is_plain(target.position)) {
      continue;
    }
    bool feeds_itself = false;
    move.for_each_incoming(target.position, [&](const Transfer& transfer) {
      feeds_itself |= transfer.from_rank == target.rank;
    });
    const Index own = source - storage.blocks(stage.from).data();
    if (!feeds_itself || (taken[stage.from][own] && to.kept)) continue;
    ValueId& source_host = hosts[stage.from][own];
    if (box_of(*source).contains(box_of(target))) {
      hosts[stage.to][i] = stage.from;
    } else if (box_of(target).contains(box_of(*source)) && source_host == no_value &&
               !move.combines() && move.covers(target.position)) {
      source_host = stage.to;
    } else {
      continue;
    }
    taken[stage.from][own] = taken[stage.to][i] = taken[stage.from][own] || to.kept;
  }
}

}  // namespace

Storage::Storage(const Plan& plan, Backend& backend, const World& world) {
  Hosts hosts;
  Taken taken;
  for (const Value& value : plan.values) {
    hosts.emplace_back(blocks_.emplace_back(local_blocks(value, world)).size(), value.view_of);
    taken.emplace_back(hosts.back().size(), value.kept);
  }
  for (const auto* pass : {&plan.forward, &plan.backward}) {
    for (const Stage& stage : *pass) {
      if (const auto* move = std::get_if<MoveStage>(&stage.action))
        share_memory(plan, *move, *this, hosts, taken);
    }
  }

  const std::function<const View&(ValueId, Index)> placed = [&](ValueId value,
                                                                Index rank) -> const View& {
    const Index i = find(value, rank) - blocks_[value].data();
    View& view = blocks_[value][i].view;
    const ValueId host = hosts[value][i];
    if (view.data != nullptr || view.size() == 0) return view;
    if (host == no_value) {
      view.data = memory_.emplace_back(backend.memory().take(view.bytes())).get();
      fill(backend, view, NAN);
    } else if (plan.values[value].view_of != no_value) {
      view.data = placed(host, rank).data;
    } else {
      const View& around = placed(host, rank);
      Dims offset = view.origin;
      for (int d = 0; d < offset.size(); ++d) offset[d] -= around.origin[d];
      view = around.part(offset, view.shape);
    }
    return view;
  };
  for (ValueId value = 0; value < std::ssize(blocks_); ++value) {
    for (const LocalBlock& block : blocks_[value]) placed(value, block.rank);
  }
}

const LocalBlock* Storage::find(ValueId value, Index rank) const {
  const auto found = std::ranges::lower_bound(blocks_[value], rank, {}, &LocalBlock::rank);
  return found != blocks_[value].end() && found->rank == rank ? &*found : nullptr;
}

}  // namespace distop
