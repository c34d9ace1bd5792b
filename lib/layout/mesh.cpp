#include "layout/mesh.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace distop {

Mesh::Mesh(const Dims& shape, std::vector<Index> ranks) : shape_(shape), first_(ranks.at(0)) {
  const auto gap = [](Index a, Index b) { return b != a + 1; };
  if (std::ranges::adjacent_find(ranks, gap) == ranks.end()) return;
  std::vector<Index> by_rank(ranks.size());
  std::iota(by_rank.begin(), by_rank.end(), 0);
  std::ranges::sort(by_rank, {}, [&](Index position) { return ranks[position]; });
  listed_ = std::make_shared<Listed>(Listed{std::move(ranks), std::move(by_rank)});
}

const Words& Mesh::names() const {
  static const Words none;
  return names_ ? *names_ : none;
}

std::optional<Index> Mesh::position_of(Index rank) const {
  if (!listed_) {
    if (rank < first_ || rank >= first_ + size()) return std::nullopt;
    return rank - first_;
  }
  const auto found = std::ranges::lower_bound(listed_->by_rank, rank, {},
                                              [&](Index position) { return rank_at(position); });
  if (found == listed_->by_rank.end() || rank_at(*found) != rank) return std::nullopt;
  return *found;
}

Index Mesh::extent(const Dims& axes) const {
  Index product = 1;
  for (const Index axis : axes) product *= shape_[axis];
  return product;
}

Index Mesh::place(const Dims& axes, const Dims& coordinates) const {
  Index flat = 0;
  for (const Index axis : axes) flat = flat * shape_[axis] + coordinates[axis];
  return flat;
}

Index Mesh::offset_of(const Dims& axes, Index place) const {
  const Dims strides = row_major_strides(shape_);
  Index offset = 0;
  for (int i = axes.size() - 1; i >= 0; --i) {
    offset += place % shape_[axes[i]] * strides[axes[i]];
    place /= shape_[axes[i]];
  }
  return offset;
}

std::vector<Index> Mesh::offsets_along(const Dims& axes) const {
  std::vector<Index> offsets(extent(axes));
  for (Index n = 0; n < std::ssize(offsets); ++n) offsets[n] = offset_of(axes, n);
  return offsets;
}

bool operator==(const Mesh& a, const Mesh& b) {
  if (a.shape_ != b.shape_ || a.first_ != b.first_) return false;
  return a.listed_ == b.listed_ || (a.listed_ && b.listed_ && a.listed_->ranks == b.listed_->ranks);
}

std::string to_text(const Mesh& mesh) {
  if (mesh.names().empty()) return to_text(mesh.shape());
  Words axes;
  for (const std::string& name : mesh.names())
    axes.push_back(fmt::format("{}: {}", name, mesh.shape()[std::ssize(axes)]));
  return "{" + join(axes) + "}";
}

std::string axes_text(const Mesh& mesh, const Dims& axes) {
  Words words;
  for (const Index axis : axes)
    words.push_back(mesh.names().empty() ? std::to_string(axis) : mesh.names()[axis]);
  return axes.size() == 1 ? "axis " + words[0] : "axes [" + join(words) + "]";
}

Mesh thinned(const Mesh& mesh, int axis, Index step) {
  Dims shape = mesh.shape();
  shape[axis] = ceil_div(shape[axis], step);
  std::vector<Index> ranks;
  for_each_index(shape, [&](Dims coordinates) {
    coordinates[axis] *= step;
    ranks.push_back(mesh.rank_at(ravel(coordinates, mesh.shape())));
  });
  return {shape, std::move(ranks)};
}

}  // namespace distop
