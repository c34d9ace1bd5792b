#include <algorithm>

#include "layout/move.hpp"

// Counted per dimension and multiplied out, so an all-to-all costs its ranks and not its pairs.
namespace distop {
namespace {

// What one part of a dimension gets from the source's parts.
struct Share {
  std::vector<std::pair<Index, Index>> by_partner;  // and the length that comes from it
  Index length = 0;

  Index length_from(Index partner) const {
    const auto found = std::ranges::lower_bound(by_partner, std::pair<Index, Index>{partner, 0});
    return found != by_partner.end() && found->first == partner ? found->second : 0;
  }
};

std::vector<Share> shares_of(const Pieces& pieces) {
  std::vector<Share> shares;
  for (std::vector<Pieces::Link> links : pieces.incoming) {
    std::ranges::sort(links, {}, &Pieces::Link::partner);
    Share& share = shares.emplace_back();
    for (const auto& [partner, index] : links) {
      if (share.by_partner.empty() || share.by_partner.back().first != partner)
        share.by_partner.emplace_back(partner, 0);
      const Piece& piece = pieces.all[index];
      share.by_partner.back().second += piece.length * piece.repeats;
      share.length += piece.length * piece.repeats;
    }
  }
  return shares;
}

}  // namespace

// Calls `receive(position, from_others, own_bytes)`.
template <typename Receive>
void Move::for_each_receiver(Index element_size, Receive receive) const {
  std::vector<std::vector<Share>> shares;
  std::ranges::transform(pieces_, std::back_inserter(shares), shares_of);
  for (Index position = 0; position < to_->mesh.size(); ++position) {
    const Dims coordinates = to_->mesh.coordinates(position);
    if (!receives(coordinates)) continue;
    const Box box = sources(position, coordinates);
    const auto own = from_->mesh.position_of(to_->mesh.rank_at(position));
    const Dims home = from_->mesh.coordinates(own.value_or(0));
    Index senders = volume(box.shape);
    auto bytes = static_cast<double>(senders * element_size);
    double own_bytes = own && has_source(box, home) ? static_cast<double>(element_size) : 0;
    for (int d = 0; d < to_->shape.size(); ++d) {
      const Share& share = shares[d][to_->mesh.place(to_->cuts[d].axes, coordinates)];
      senders *= std::ssize(share.by_partner);
      bytes *= static_cast<double>(share.length);
      own_bytes *=
          static_cast<double>(share.length_from(from_->mesh.place(from_->cuts[d].axes, home)));
    }
    receive(position, Traffic{senders - (own_bytes > 0 ? 1 : 0), bytes - own_bytes}, own_bytes);
  }
}

Traffic Move::traffic(Index element_size) const {
  Traffic total;
  for_each_receiver(element_size, [&](Index, Traffic received, double) { total += received; });
  return total;
}

// How many of the target's replicas and summands get each thing that a sender gives.
Index Move::rows_served_by(const Dims& from_coordinates) const {
  Index rows = 1;
  for (const Index axis : to_->partial) {
    if (aligned_ && replica_axes_.contains(axis) && from_coordinates[axis] > 0) return 0;
  }
  for (const Index axis : to_->replica_axes()) {
    const Index length = to_->mesh.shape()[axis];
    const Index step = axis == fan_.axis ? fan_.step : 1;
    const bool serves_its_own = aligned_ && replica_axes_.contains(axis);
    rows *= serves_its_own ? std::min(step, length - from_coordinates[axis] * step) : length;
  }
  return rows;
}

// With what a rank gives to itself. Where an axis holds replicas of the source and cuts the target,
// a sender serves only the parts at its own place along it.
std::vector<Traffic> Move::given_by_position(Index element_size) const {
  const Mesh& mesh = from_->mesh;
  const int ndim = to_->shape.size();
  std::vector<Dims> own_axes(ndim);
  // By the source's part and the place along those axes: to how many parts, and the length in all.
  std::vector<std::vector<std::pair<Index, Index>>> given(ndim);
  for (int d = 0; d < ndim; ++d) {
    const Dims& axes = to_->cuts[d].axes;
    for (const Index axis : axes) {
      if (aligned_ && replica_axes_.contains(axis)) own_axes[d].push_back(axis);
    }
    const Index places = mesh.extent(own_axes[d]);
    given[d].resize(from_->cuts[d].spans.size() * places);
    const std::vector<Share> shares = shares_of(pieces_[d]);
    for (Index part = 0; part < std::ssize(shares); ++part) {
      const Dims at = to_->mesh.coordinates(to_->mesh.offset_of(axes, part));
      const Index place = mesh.place(own_axes[d], at);
      for (const auto& [partner, length] : shares[part].by_partner) {
        ++given[d][partner * places + place].first;
        given[d][partner * places + place].second += length;
      }
    }
  }

  const Index sharers = aligned_ ? 1 : mesh.extent(replica_axes_);
  std::vector<Traffic> all;
  all.reserve(mesh.size());
  for_each_index(mesh.shape(), [&](const Dims& at) {
    Index messages = rows_served_by(at);
    auto bytes = static_cast<double>(messages * element_size);
    for (int d = 0; d < ndim; ++d) {
      const auto [parts, length] =
          given[d][mesh.place(joined(from_->cuts[d].axes, own_axes[d]), at)];
      messages *= parts;
      bytes *= static_cast<double>(length);
    }
    all.push_back({ceil_div(messages, sharers), bytes / static_cast<double>(sharers)});
  });
  return all;
}

Loads Move::loads(Index element_size) const {
  Loads loads{.sent = given_by_position(element_size),
              .received = std::vector<Traffic>(to_->mesh.size()),
              .own_bytes = std::vector<double>(to_->mesh.size())};
  for_each_receiver(element_size, [&](Index position, Traffic received, double own_bytes) {
    loads.received[position] = received;
    loads.own_bytes[position] = own_bytes;
    if (own_bytes == 0) return;
    Traffic& sent = loads.sent[from_->mesh.position_of(to_->mesh.rank_at(position)).value()];
    sent = {sent.messages - 1, std::max(sent.bytes - own_bytes, 0.0)};
  });
  return loads;
}

}  // namespace distop
