#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "layout/layout.hpp"
#include "layout/pieces.hpp"

namespace distop {

using LayoutPtr = std::shared_ptr<const Layout>;

inline LayoutPtr share(Layout layout) { return std::make_shared<const Layout>(std::move(layout)); }

// One box of a rank's local array going to another's, or to its own. Offsets are places in those.
struct Transfer {
  // The box recurs along a dimension.
  struct Repeat {
    int dim;
    Index count;
    Index from_step;
    Index to_step;

    friend bool operator==(const Repeat&, const Repeat&) = default;
  };

  Index from_rank = 0;
  Index to_rank = 0;
  Index summand = 0;  // which of those that meet in the receiving block
  Dims from_offset;
  Dims to_offset;
  Dims shape;
  std::vector<Repeat> repeats;  // by ascending dimension; one more of a view for each

  Index elements() const {
    Index count = volume(shape);
    for (const Repeat& repeat : repeats) count *= repeat.count;
    return count;
  }
  friend bool operator==(const Transfer&, const Transfer&) = default;
};

struct Traffic {
  Index messages = 0;
  double bytes = 0;  // a sum over many ranks can pass 2^63

  Traffic& operator+=(const Traffic& other) {
    messages += other.messages;
    bytes += other.bytes;
    return *this;
  }
  friend bool operator==(const Traffic&, const Traffic&) = default;
};

// What each rank has to do for a move.
struct Loads {
  std::vector<Traffic> sent;      // by position in the source's mesh
  std::vector<Traffic> received;  // these two by position in the target's
  std::vector<double> own_bytes;  // which it takes from itself
};

// One round of a tree: one of the two meshes is the other, thinned along `axis` by `step`.
struct Fan {
  int axis = -1;
  Index step = 1;
};

// The one way that data travels: each block of `to` receives its intersections with the blocks of
// `from`. Summands and overlapping blocks all arrive, and one of the replicas does. Overlaps are
// found per dimension, so the transfers of one rank cost its neighbours, not the world.
class Move {
 public:
  Move(LayoutPtr from, LayoutPtr to, Fan fan = {})
      : Move(std::move(from), std::move(to), fan, std::nullopt) {}
  // Between layouts that differ along `dim` alone. Along the others each block keeps its own
  // elements, so blocks that overlap there are not added up.
  static Move along(int dim, LayoutPtr from, LayoutPtr to) {
    return {std::move(from), std::move(to), {}, dim};
  }

  const Layout& from() const { return *from_; }
  const Layout& to() const { return *to_; }
  const LayoutPtr& shared_to() const { return to_; }

  // How many summands meet in a receiving block.
  Index summands() const { return summands_; }
  // Whether transfers can land on the same element, and so must be combined.
  bool combines() const { return summands_ > 1 || overlaps_; }
  // Whether every element of the block at `position` of `to` receives something.
  bool covers(Index position) const;
  // Whether that block's rank takes from itself whatever it holds already.
  bool is_own_source(Index position) const;

  using Visit = std::function<void(const Transfer&)>;
  // The order is fixed by the layouts alone, and both functions give a pair of ranks the same one.
  void for_each_incoming(Index to_position, const Visit& visit) const;
  void for_each_outgoing(Index from_position, const Visit& visit) const;

  // What passes between different ranks.
  Traffic traffic(Index element_size) const;
  // Replicas that serve another mesh are taken to share the sending evenly. All else is exact.
  Loads loads(Index element_size) const;

 private:
  Move(LayoutPtr from, LayoutPtr to, Fan fan, std::optional<int> only_dim);

  void intersect(int dim);
  bool keeps_summands(int axis) const;
  bool receives(const Dims& to_coordinates) const;
  Box sources(Index to_position, const Dims& to_coordinates) const;
  bool has_source(const Box& box, const Dims& from_coordinates) const;
  template <typename Receive>
  void for_each_receiver(Index element_size, Receive receive) const;
  Index rows_served_by(const Dims& from_coordinates) const;
  std::vector<Traffic> given_by_position(Index element_size) const;
  template <typename Reach>
  void for_each_box(const Layout& own, const Dims& coordinates, const Layout& other,
                    Pieces::Links Pieces::*links, Transfer& transfer, Reach reach) const;

  LayoutPtr from_;
  LayoutPtr to_;
  Fan fan_;
  bool aligned_;  // the meshes correspond axis by axis
  Dims replica_axes_;
  Index summands_ = 1;
  bool overlaps_ = false;
  bool gaps_ = false;
  std::vector<Pieces> pieces_;  // by dimension
};

}  // namespace distop
