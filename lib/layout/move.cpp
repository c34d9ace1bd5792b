#include "layout/move.hpp"

#include <algorithm>

namespace distop {
namespace {

struct Held {
  Stretch stretch;
  Index part;
  Index reach;  // the furthest stop of this stretch and of those before it
};

std::vector<Held> sorted_stretches(const Cut& cut, Index extent) {
  std::vector<Held> all;
  all.reserve(cut.spans.size());
  for (Index part = 0; part < std::ssize(cut.spans); ++part) {
    for (const Stretch& stretch : stretches(cut.spans[part], extent)) {
      all.push_back({stretch, part, 0});
    }
  }
  std::ranges::stable_sort(all, {}, [](const Held& held) { return held.stretch.range.start; });
  Index reach = 0;
  for (Held& held : all) {
    reach = std::max(reach, held.stretch.range.stop);
    held.reach = reach;
  }
  return all;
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

Move::Move(LayoutPtr from, LayoutPtr to, Fan fan)
    : from_(std::move(from)),
      to_(std::move(to)),
      fan_(fan),
      aligned_(fan.axis >= 0 || from_->mesh == to_->mesh),
      replica_axes_(from_->replica_axes()) {
  for (const Index axis : from_->partial) {
    if (!keeps_summands(static_cast<int>(axis))) summands_ *= from_->mesh.shape()[axis];
    if (axis == fan_.axis) summands_ *= fan_.step;
  }
  incoming_.reserve(from_->shape.size());
  outgoing_.reserve(from_->shape.size());
  for (int d = 0; d < from_->shape.size(); ++d) intersect(d);
}

void Move::intersect(int dim) {
  const Index extent = from_->shape[dim];
  const std::vector<Held> held = sorted_stretches(from_->cuts[dim], extent);
  Index reach = 0;
  for (const Held& next : held) {
    overlaps_ |= next.stretch.range.start < reach;
    gaps_ |= next.stretch.range.start > reach;
    reach = next.reach;
  }
  gaps_ |= reach < extent;

  const std::vector<Span>& wanted = to_->cuts[dim].spans;
  Pieces& incoming = incoming_.emplace_back(wanted.size());
  Pieces& outgoing = outgoing_.emplace_back(from_->cuts[dim].spans.size());
  for (Index part = 0; part < std::ssize(wanted); ++part) {
    for (const Stretch& want : stretches(wanted[part], extent)) {
      for (auto have = std::ranges::upper_bound(held, want.range.start, {}, &Held::reach);
           have != held.end() && have->stretch.range.start < want.range.stop; ++have) {
        const Range common = clip(have->stretch.range, want.range);
        if (common.empty()) continue;
        const Index from_offset = have->stretch.offset + common.start - have->stretch.range.start;
        const Index to_offset = want.offset + common.start - want.range.start;
        incoming[part].push_back({have->part, from_offset, to_offset, common.length()});
        outgoing[have->part].push_back({part, from_offset, to_offset, common.length()});
      }
    }
  }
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

// Sets `transfer` to each product of pieces in turn, and calls `reach` with what the cutting axes
// add to the partner's mesh position.
template <typename Reach>
void Move::for_each_box(const Layout& own, const Dims& coordinates, const Layout& other,
                        const std::vector<Pieces>& pieces, Transfer& transfer, Reach reach) const {
  const int ndim = own.shape.size();
  const Dims strides = row_major_strides(other.mesh.shape());
  std::array<const Piece*, Dims::capacity> lists{};
  Dims counts;
  for (int d = 0; d < ndim; ++d) {
    const std::vector<Piece>& list = pieces[d][own.mesh.place(own.cuts[d].axes, coordinates)];
    lists[d] = list.data();
    counts.push_back(std::ssize(list));
  }
  for (Dims* dims : {&transfer.from_offset, &transfer.to_offset, &transfer.shape}) *dims = counts;
  for_each_index(counts, [&](const Dims& choice) {
    Index share = 0;
    for (int d = 0; d < ndim; ++d) {
      const Piece& piece = lists[d][choice[d]];
      transfer.from_offset[d] = piece.from_offset;
      transfer.to_offset[d] = piece.to_offset;
      transfer.shape[d] = piece.length;
      share += position_share(other.mesh, strides, other.cuts[d].axes, piece.partner);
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
    for_each_box(*to_, coordinates, *from_, incoming_, transfer, [&](Index share) {
      transfer.from_rank = from_->mesh.rank_at(base + share);
      visit(transfer);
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
    for_each_box(*from_, own, *to_, outgoing_, transfer, [&](Index share) {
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
      visit(transfer);
    });
  });
}

// Counted per dimension and multiplied out, so an all-to-all costs its ranks and not its pairs.
Traffic Move::traffic(Index element_size) const {
  const int ndim = to_->shape.size();
  struct Share {
    std::vector<std::pair<Index, Index>> by_partner;  // and the length that comes from it
    Index length = 0;
  };
  std::vector<std::vector<Share>> shares(ndim);
  for (int d = 0; d < ndim; ++d) {
    for (std::vector<Piece> pieces : incoming_[d]) {
      std::ranges::sort(pieces, {}, &Piece::partner);
      Share& share = shares[d].emplace_back();
      for (const Piece& piece : pieces) {
        if (share.by_partner.empty() || share.by_partner.back().first != piece.partner) {
          share.by_partner.emplace_back(piece.partner, 0);
        }
        share.by_partner.back().second += piece.length;
        share.length += piece.length;
      }
    }
  }

  Traffic total;
  const Dims uncutting = joined(from_->partial, replica_axes_);
  for (Index position = 0; position < to_->mesh.size(); ++position) {
    const Dims coordinates = to_->mesh.coordinates(position);
    if (!receives(coordinates)) continue;
    const Box box = sources(position, coordinates);
    const auto own = from_->mesh.position_of(to_->mesh.rank_at(position));
    const Dims home = from_->mesh.coordinates(own.value_or(0));
    const auto is_source = [&](Index axis) {
      return home[axis] >= box.start[axis] && home[axis] < box.start[axis] + box.shape[axis];
    };
    Index senders = volume(box.shape);
    auto elements = static_cast<double>(senders);
    double kept = own && std::ranges::all_of(uncutting, is_source) ? 1 : 0;
    for (int d = 0; d < ndim; ++d) {
      const Share& share = shares[d][to_->mesh.place(to_->cuts[d].axes, coordinates)];
      senders *= std::ssize(share.by_partner);
      elements *= static_cast<double>(share.length);
      const Index part = from_->mesh.place(from_->cuts[d].axes, home);
      const auto mine =
          std::ranges::lower_bound(share.by_partner, std::pair<Index, Index>{part, 0});
      kept *= mine != share.by_partner.end() && mine->first == part
                  ? static_cast<double>(mine->second)
                  : 0;
    }
    total += {senders - (kept > 0 ? 1 : 0), (elements - kept) * static_cast<double>(element_size)};
  }
  return total;
}

}  // namespace distop
