#include "runtime/storage.hpp"

#include <map>

#include "kernels/compute.hpp"

namespace distop {
namespace {

LocalBlock unplaced_block(const Value& value, const Residence& residence) {
  const Block block = value.depth == 0 ? value.layout->held_at(residence.position)
                                       : Block(whole_box(value.shape_at(residence.position)));
  View view = View::dense(nullptr, value.dtype, block.shape());
  view.origin = block.origin();
  return {residence.rank, residence.position, view};
}

}  // namespace

Storage::Storage(const Plan& plan, Backend& backend, const World& world)
    : processes_(world.size()),
      blocks_(plan.values.size()),
      inherited_(plan.forward.size() + plan.backward.size()) {
  const Residences residences = residences_of(plan, world.process(), world.size());
  std::vector<Tenancy> tenancies;
  for (std::size_t value = 0; value < residences.size(); ++value) {
    blocks_[value].reserve(residences[value].size());
    for (const Residence& residence : residences[value]) {
      View& view = blocks_[value].emplace_back(unplaced_block(plan.values[value], residence)).view;
      if (residence.host == no_value && view.size() > 0)
        tenancies.push_back({&view, residence.lifetime});
    }
  }
  allocate(std::move(tenancies), backend);

  const std::function<const View&(ValueId, Index)> placed = [&](ValueId value,
                                                                Index rank) -> const View& {
    const Index i = find(value, rank) - blocks_[value].data();
    View& view = blocks_[value][i].view;
    if (view.data != nullptr || view.size() == 0) return view;
    const View& around = placed(residences[value][i].host, rank);
    if (plan.values[value].view_of != no_value) {
      view.data = around.data;
    } else {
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

// Each block takes the smallest piece of memory that is free by then, unless it would waste half.
void Storage::allocate(std::vector<Tenancy> tenancies, Backend& backend) {
  struct Piece {
    Index bytes;
    std::byte* data;
  };
  const Index stages = std::ssize(inherited_);
  std::ranges::stable_sort(tenancies, {}, [](const Tenancy& each) { return each.lifetime.start; });
  std::multimap<Index, Piece> taken;  // by the stage from which it is free
  std::multimap<Index, Piece> free;   // by its size
  for (const auto& [view, lifetime] : tenancies) {
    for (; !taken.empty() && taken.begin()->first <= lifetime.start; taken.erase(taken.begin()))
      free.emplace(taken.begin()->second.bytes, taken.begin()->second);
    Piece piece{view->bytes(), nullptr};
    const auto fit = free.lower_bound(piece.bytes);
    if (fit != free.end() && fit->first < 2 * piece.bytes) {
      piece = free.extract(fit).mapped();
      view->data = piece.data;
      inherited_[lifetime.start].push_back(*view);
    } else {
      piece.data = memory_.emplace_back(backend.memory().take(piece.bytes)).get();
      view->data = piece.data;
      bytes_ += piece.bytes;
      fill(backend, *view, NAN);
    }
    if (lifetime.stop < stages) taken.emplace(lifetime.stop, piece);
  }
}

void Storage::poison_inherited(Index stage, Backend& backend) {
  for (const View& view : std::exchange(inherited_[stage], {})) fill(backend, view, NAN);
}

}  // namespace distop
