#include "runtime/storage.hpp"

#include "kernels/compute.hpp"

namespace distop {
namespace {

std::vector<LocalBlock> local_blocks(const Value& value, const World& world) {
  const Mesh& mesh = value.layout->mesh;
  std::vector<LocalBlock> blocks;
  blocks.reserve(ceil_div(mesh.size(), world.size()));
  const auto add = [&](Index position) {
    const Block block = value.depth == 0 ? value.layout->held_at(position)
                                         : Block(whole_box(value.shape_at(position)));
    View view = View::dense(nullptr, value.dtype, block.shape());
    view.origin = block.origin();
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

bool is_disjoint(const Layout& layout) {
  for (int d = 0; d < layout.shape.size(); ++d) {
    if (!coverage_of(layout.cuts[d], layout.shape[d]).is_exact()) return false;
  }
  return true;
}

Box box_of(const LocalBlock& block) { return {block.view.origin, block.view.shape}; }

// How one block shares memory.
struct Alias {
  ValueId host = no_value;  // the value whose block on the same rank it lies in
  // These two speak of its memory, and so of all that share it.
  bool is_kept = false;        // a tensor or a gradient lies there
  bool is_read_again = false;  // something there has more readers than the move that left from it
};
using Aliases = std::vector<std::vector<Alias>>;  // as Storage's blocks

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
void share_memory(const Plan& plan, const MoveStage& stage, const Storage& storage,
                  Aliases& aliases) {
  const Value& from = plan.values[stage.from];
  const Value& to = plan.values[stage.to];
  if (from.dtype != to.dtype || to.depth > 0 || from.view_of != no_value ||
      to.view_of != no_value) {
    return;
  }
  const Move& move = stage.move;
  if (move.combines() && !is_disjoint(*to.layout)) return;
  const std::vector<LocalBlock>& targets = storage.blocks(stage.to);
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const LocalBlock& target = targets[i];
    const LocalBlock* source = storage.find(stage.from, target.rank);
    if (source == nullptr || !from.layout->held_at(source->position).is_box() ||
        !to.layout->held_at(target.position).is_box()) {
      continue;
    }
    Alias& of_source = aliases[stage.from][source - storage.blocks(stage.from).data()];
    Alias& of_target = aliases[stage.to][i];
    if (move.combines() && (of_source.is_kept || of_source.is_read_again)) continue;
    if (of_source.is_kept && of_target.is_kept) continue;
    const bool target_within = box_of(*source).contains(box_of(target));
    const bool source_within = box_of(target).contains(box_of(*source)) &&
                               of_source.host == no_value && !move.combines() &&
                               move.covers(target.position);
    if (!target_within && !source_within) continue;
    bool feeds_itself = false;
    move.for_each_incoming(target.position, [&](const Transfer& transfer) {
      feeds_itself |= transfer.from_rank == target.rank;
    });
    if (!feeds_itself) continue;

    if (target_within) {
      of_target.host = stage.from;
    } else {
      of_source.host = stage.to;
    }
    of_source.is_kept |= of_target.is_kept;
    of_target.is_kept |= of_source.is_kept;
    of_target.is_read_again |= of_source.is_read_again;
  }
}

}  // namespace

Storage::Storage(const Plan& plan, Backend& backend, const World& world)
    : processes_(world.size()) {
  const std::vector<int> readers = count_readers(plan);
  Aliases aliases;
  for (std::size_t id = 0; id < plan.values.size(); ++id) {
    const Value& value = plan.values[id];
    blocks_.push_back(local_blocks(value, world));
    aliases.emplace_back(
        blocks_.back().size(),
        Alias{.host = value.view_of, .is_kept = value.kept, .is_read_again = readers[id] > 1});
  }
  for (const auto* pass : {&plan.forward, &plan.backward}) {
    for (const Stage& stage : *pass) {
      if (const auto* move = std::get_if<MoveStage>(&stage.action))
        share_memory(plan, *move, *this, aliases);
    }
  }

  const std::function<const View&(ValueId, Index)> placed = [&](ValueId value,
                                                                Index rank) -> const View& {
    const Index i = find(value, rank) - blocks_[value].data();
    View& view = blocks_[value][i].view;
    const ValueId host = aliases[value][i].host;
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
  const std::vector<LocalBlock>& blocks = blocks_[value];
  // Most meshes are the first ranks, of which this process has every so many.
  const Index usual = rank / processes_;
  if (usual < std::ssize(blocks) && blocks[usual].rank == rank) return &blocks[usual];
  const auto found = std::ranges::lower_bound(blocks, rank, {}, &LocalBlock::rank);
  return found != blocks.end() && found->rank == rank ? &*found : nullptr;
}

}  // namespace distop
