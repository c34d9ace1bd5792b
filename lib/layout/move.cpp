#include "layout/move.hpp"

#include <algorithm>

namespace distop {
namespace {

// A view has room for only so many dimensions, so any further repeats are listed one by one.
void visit_within_capacity(const Transfer& transfer, const Move::Visit& visit) {
  if (transfer.shape.size() + std::ssize(transfer.repeats) <= Dims::capacity)
    return visit(transfer);
  Transfer one = transfer;
  const Transfer::Repeat repeat = one.repeats.front();
  one.repeats.erase(one.repeats.begin());
  for (Index n = 0; n < repeat.count; ++n) {
    visit_within_capacity(one, visit);
    one.from_offset[repeat.dim] += repeat.from_step;
    one.to_offset[repeat.dim] += repeat.to_step;
  }
}

// What the `part`th place along `axes` adds to a mesh position.
Index position_share(const Mesh& mesh, const Dims& strides, const Dims& axes, Index part) {
  if (axes.size() == 1) return part * strides[axes[0]];
  Index share = 0;
  for (int i = axes.size() - 1; i >= 0; --i) {
    share += part % mesh.shape()[axes[i]] * strides[axes[i]];
    part /= mesh.shape()[axes[i]];
  }
  return share;
}

}  // namespace

Move::Move(LayoutPtr from, LayoutPtr to, Fan fan, std::optional<int> only_dim)
    : from_(std::move(from)),
      to_(std::move(to)),
      fan_(fan),
      aligned_(fan.axis >= 0 || from_->mesh == to_->mesh),
      replica_axes_(from_->replica_axes()) {
  for (const Index axis : from_->partial) {
    if (!keeps_summands(static_cast<int>(axis))) summands_ *= from_->mesh.shape()[axis];
    if (axis == fan_.axis) summands_ *= fan_.step;
  }
  pieces_.reserve(from_->shape.size());
  for (int d = 0; d < from_->shape.size(); ++d) {
    if (d == only_dim.value_or(d)) {
      intersect(d);
    } else {
      pieces_.push_back(pieces_in_place(to_->cuts[d]));
    }
  }
}

void Move::intersect(int dim) {
  const Cut& from = from_->cuts[dim];
  const Cut& to = to_->cuts[dim];
  const Coverage coverage = coverage_of(from, from_->shape[dim]);
  overlaps_ |= coverage.overlaps;
  gaps_ |= coverage.gaps;
  const bool stays = !coverage.overlaps && from.spans == to.spans;
  pieces_.push_back(stays ? pieces_in_place(to) : pieces_between(from, to));
}

bool Move::keeps_summands(int axis) const {
  return aligned_ && from_->partial.contains(axis) && to_->partial.contains(axis) &&
         from_->reduce == to_->reduce;
}

// Along a partial axis that the source lacks, the first summand holds everything.
bool Move::receives(const Dims& to_coordinates) const {
  return std::ranges::all_of(to_->partial, [&](Index axis) {
    return to_coordinates[axis] == 0 || keeps_summands(static_cast<int>(axis));
  });
}

bool Move::covers(Index position) const {
  return !gaps_ && receives(to_->mesh.coordinates(position));
}

// Whom a receiver reads from, as a box of coordinates in the source's mesh. Along an axis that cuts
// the tensor, the intersections decide, so the box is [0, 1) there. Along any other axis the
// senders hold the same range of the tensor, and a receiver at coordinate c takes:
//
//   the source holds   and the target               the senders
//   summands           does not keep them           all of them, to be combined
//   summands           keeps them, on this axis     c alone
//   replicas           lies on the same mesh        c alone
//   replicas           lies on another              its own rank's, or else each in turn
//
// In a round of a tree, one mesh has every `step`th rank of the other. With step = 2:
//
//   summands   0 1 2 3 4      replicas   0   1   2      c reads [2c, 2c + 2) on the way up,
//              |/  |/  |                 |\  |\  |      and c / 2 on the way down
//              0   1   2                 0 1 2 3 4
Box Move::sources(Index to_position, const Dims& to_coordinates) const {
  const Dims& shape = from_->mesh.shape();
  Box box{Dims::filled(shape.size(), 0), Dims::filled(shape.size(), 1)};
  for (const Index axis : from_->partial) {
    const Index step = axis == fan_.axis ? fan_.step : 1;
    const bool kept = keeps_summands(static_cast<int>(axis));
    box.start[axis] = kept ? to_coordinates[axis] * step : 0;
    box.shape[axis] = kept ? std::min(step, shape[axis] - box.start[axis]) : shape[axis];
  }
  if (replica_axes_.empty()) return box;
  // A rank reads from its own row of replicas. Ranks outside the mesh take the rows in turn.
  const auto own =
      aligned_ ? std::nullopt : from_->mesh.position_of(to_->mesh.rank_at(to_position));
  const Dims home = own ? from_->mesh.coordinates(*own) : to_coordinates;
  Index turn = to_position;
  for (const Index axis : replica_axes_) {
    if (aligned_ || own) {
      box.start[axis] = home[axis] / (axis == fan_.axis ? fan_.step : 1);
    } else {
      box.start[axis] = turn % shape[axis];
      turn /= shape[axis];
    }
  }
  return box;
}

bool Move::is_own_source(Index position) const {
  const Dims coordinates = to_->mesh.coordinates(position);
  const auto own = from_->mesh.position_of(to_->mesh.rank_at(position));
  if (!own || !receives(coordinates)) return false;
  return has_source(sources(position, coordinates), from_->mesh.coordinates(*own));
}

bool Move::has_source(const Box& box, const Dims& from_coordinates) const {
  return std::ranges::all_of(joined(from_->partial, replica_axes_), [&](Index axis) {
    const Index place = from_coordinates[axis] - box.start[axis];
    return place >= 0 && place < box.shape[axis];
  });
}

// Sets `transfer` to each product of pieces in turn, and calls `reach` with what the cutting axes
// add to the partner's mesh position.
template <typename Reach>
void Move::for_each_box(const Layout& own, const Dims& coordinates, const Layout& other,
                        Pieces::Links Pieces::*links, Transfer& transfer, Reach reach) const {
  const int ndim = own.shape.size();
  const Dims strides = row_major_strides(other.mesh.shape());
  std::array<const Pieces::Link*, Dims::capacity> lists{};
  Dims counts;
  for (int d = 0; d < ndim; ++d) {
    const auto& list = (pieces_[d].*links)[own.mesh.place(own.cuts[d].axes, coordinates)];
    lists[d] = list.data();
    counts.push_back(std::ssize(list));
  }
  for (Dims* dims : {&transfer.from_offset, &transfer.to_offset, &transfer.shape}) *dims = counts;
  for_each_index(counts, [&](const Dims& choice) {
    Index share = 0;
    transfer.repeats.clear();
    for (int d = 0; d < ndim; ++d) {
      const Pieces::Link& link = lists[d][choice[d]];
      const Piece& piece = pieces_[d].all[link.piece];
      transfer.from_offset[d] = piece.from.offset;
      transfer.to_offset[d] = piece.to.offset;
      transfer.shape[d] = piece.length;
      if (piece.repeats > 1)
        transfer.repeats.push_back({d, piece.repeats, piece.from.step, piece.to.step});
      share += position_share(other.mesh, strides, other.cuts[d].axes, link.partner);
    }
    reach(share);
  });
}

void Move::for_each_incoming(Index to_position, const Visit& visit) const {
  const Dims coordinates = to_->mesh.coordinates(to_position);
  if (!receives(coordinates)) return;
  const Box box = sources(to_position, coordinates);
  const Dims strides = row_major_strides(from_->mesh.shape());
  Transfer transfer;
  transfer.to_rank = to_->mesh.rank_at(to_position);
  for_each_index(box.shape, [&](const Dims& summand) {
    const Index base = dot(box.start, strides) + dot(summand, strides);
    for_each_box(*to_, coordinates, *from_, &Pieces::incoming, transfer, [&](Index share) {
      transfer.from_rank = from_->mesh.rank_at(base + share);
      visit_within_capacity(transfer, visit);
    });
    ++transfer.summand;
  });
}

void Move::for_each_outgoing(Index from_position, const Visit& visit) const {
  const Dims own = from_->mesh.coordinates(from_position);
  const Dims uncutting = joined(from_->partial, replica_axes_);
  const Dims& shape = to_->mesh.shape();
  Box rows{Dims::filled(shape.size(), 0), Dims::filled(shape.size(), 1)};
  for (const Index axis : joined(to_->partial, to_->replica_axes())) {
    const Index step = axis == fan_.axis ? fan_.step : 1;
    if (keeps_summands(static_cast<int>(axis))) {
      rows.start[axis] = own[axis] / step;
    } else if (aligned_ && replica_axes_.contains(axis)) {
      rows.start[axis] = own[axis] * step;
      rows.shape[axis] = std::min(step, shape[axis] - rows.start[axis]);
    } else {
      rows.shape[axis] = shape[axis];
    }
  }
  const Dims strides = row_major_strides(shape);
  Transfer transfer;
  transfer.from_rank = from_->mesh.rank_at(from_position);
  for_each_index(rows.shape, [&](const Dims& row) {
    const Index base = dot(rows.start, strides) + dot(row, strides);
    for_each_box(*from_, own, *to_, &Pieces::outgoing, transfer, [&](Index share) {
      const Dims coordinates = to_->mesh.coordinates(base + share);
      if (!receives(coordinates)) return;
      const Box box = sources(base + share, coordinates);
      Dims summand = Dims::filled(own.size(), 0);
      for (const Index axis : uncutting) {
        summand[axis] = own[axis] - box.start[axis];
        if (summand[axis] < 0 || summand[axis] >= box.shape[axis]) return;
      }
      transfer.summand = ravel(summand, box.shape);
      transfer.to_rank = to_->mesh.rank_at(base + share);
      visit_within_capacity(transfer, visit);
    });
  });
}

}  // namespace distop
