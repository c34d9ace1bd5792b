#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/text.hpp"

namespace distop {

constexpr Index max_ranks = 1 << 20;

// A grid of logical ranks. A *position* is a place in the grid, counted in row-major order.
class Mesh {
 public:
  // Ranks first, first + 1, ...; by default rank 0 alone.
  explicit Mesh(const Dims& shape = {}, Index first = 0) : shape_(shape), first_(first) {}
  Mesh(const Dims& shape, std::vector<Index> ranks);

  const Dims& shape() const { return shape_; }
  // Of the axes; empty if the scenario gives none. They take no part in comparisons.
  const Words& names() const;
  void set_names(Words names) { names_ = std::make_shared<const Words>(std::move(names)); }
  Index size() const { return volume(shape_); }
  Index rank_at(Index position) const {
    return listed_ ? listed_->ranks[position] : first_ + position;
  }
  std::optional<Index> position_of(Index rank) const;
  // The position of the nth lowest rank.
  Index position_by_rank(Index n) const { return listed_ ? listed_->by_rank[n] : n; }
  Index highest_rank() const { return rank_at(position_by_rank(size() - 1)); }

  Dims coordinates(Index position) const { return unravel(position, shape_); }
  // The number of places along `axes`, and which of them `coordinates` is.
  Index extent(const Dims& axes) const;
  Index place(const Dims& axes, const Dims& coordinates) const;
  // What one of those places adds to a position, and what each of them does.
  Index offset_of(const Dims& axes, Index place) const;
  std::vector<Index> offsets_along(const Dims& axes) const;

  friend bool operator==(const Mesh& a, const Mesh& b);

 private:
  struct Listed {
    std::vector<Index> ranks;
    std::vector<Index> by_rank;
  };

  Dims shape_;
  Index first_ = 0;
  std::shared_ptr<const Listed> listed_;  // null where the ranks are consecutive
  std::shared_ptr<const Words> names_;
};

// By name where the axes have names: "[2, 4]" or "{dp: 2, tp: 4}"; "axis 1" or "axes [dp, tp]".
std::string to_text(const Mesh& mesh);
std::string axes_text(const Mesh& mesh, const Dims& axes);

// Every `step`th rank along `axis`.
Mesh thinned(const Mesh& mesh, int axis, Index step);

}  // namespace distop
