#include "core/tiles.hpp"

namespace distop {

Box intersection(const Box& a, const Box& b) {
  Box shared;
  for (int d = 0; d < a.shape.size(); ++d) shared.push_back(clip(a.range(d), b.range(d)));
  return shared;
}

Box with_range(Box box, int dim, Range range) {
  box.set_range(dim, range);
  return box;
}

Dims index_in(const Box& box, Index offset) {
  Dims index = unravel(offset, box.shape);
  for (int d = 0; d < index.size(); ++d) index[d] += box.start[d];
  return index;
}

Tiles::Tiles(const Box& box, const Dims& tile) : box_(box), tile_(tile) {
  for (int d = 0; d < tile.size(); ++d)
    counts_.push_back(box.shape[d] == 0 ? 0 : ceil_div(box.shape[d], tile[d]));
}

Tiles Tiles::slabs(const Box& box, Index most) {
  Dims tile = box.shape;
  for (int d = tile.size() - 1; d >= 0; --d) {
    tile[d] = std::max<Index>(std::min(tile[d], most), 1);
    most /= tile[d];
  }
  return {box, tile};
}

Box Tiles::operator[](Index n) const {
  if (tile_ == box_.shape) return box_;
  const Dims place = unravel(n, counts_);
  Box tile;
  for (int d = 0; d < place.size(); ++d) {
    const Index start = box_.start[d] + place[d] * tile_[d];
    tile.push_back(clip({start, start + tile_[d]}, box_.range(d)));
  }
  return tile;
}

}  // namespace distop
