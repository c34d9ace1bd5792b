#include "check/subject/block_reader.hpp"

namespace distop {

using reference::Patch;

BlockReader::BlockReader(Subject& subject, ValueId value, bool rankwise, Index most)
    : subject_(&subject), value_(value), map_(subject.plan(), value, rankwise), most_(most) {
  const Layout& layout = map_.layout();
  replicas_ = layout.mesh.offsets_along(rankwise ? Dims{} : layout.replica_axes());
  summands_ = layout.mesh.offsets_along(layout.partial);
  for (int d = 0; d < layout.shape.size(); ++d)
    is_tiled_.push_back(is_tiling(layout.cuts[d], layout.shape[d]));
}

std::vector<BlockReader::Overlap> BlockReader::overlaps(const Patch& patch) const {
  if (volume(patch.box.shape) == 0) return {};
  if (map_.rankwise()) return {{patch.array, patch.box}};
  const Layout& layout = map_.layout();
  std::vector<Overlap> found{{0, {}}};
  for (int d = 0; d < layout.shape.size(); ++d) {
    const Range wanted = patch.box.range(d);
    std::span<const Span> spans = layout.cuts[d].spans;
    if (is_tiled_[d]) {
      spans = {std::ranges::partition_point(
                   spans, [&](const Span& span) { return span.range().stop <= wanted.start; }),
               std::ranges::partition_point(
                   spans, [&](const Span& span) { return span.first() < wanted.stop; })};
    }
    std::vector<Overlap> longer;
    longer.reserve(found.size() * spans.size());
    for (const Span& span : spans) {
      const Index position =
          layout.mesh.offset_of(layout.cuts[d].axes, &span - layout.cuts[d].spans.data());
      span.for_each_place_within(wanted, [&](Range places) {
        for (const Overlap& shorter : found) {
          Overlap& overlap = longer.emplace_back(shorter);
          overlap.position += position;
          overlap.places.push_back(places);
        }
      });
    }
    found = std::move(longer);
  }
  return found;
}

void BlockReader::visit_copies(const std::vector<Overlap>& found, std::span<const Index> replicas,
                               std::span<const Index> summands, const Visit& visit) const {
  struct Asked {
    Index position;
    Box places;
    BlockList summands;
  };
  std::vector<Asked> batch;
  std::vector<BlockPart> parts;
  Index elements = 0;
  const auto deliver = [&] {
    subject_->read(parts);
    for (Asked& asked : batch) {
      visit(
          part_at(asked.position, asked.places),
          combined(asked.position, std::move(asked.summands), map_.layout().reduce, map_.dtype()));
    }
    batch.clear();
    parts.clear();
    elements = 0;
  };
  batch.reserve(std::min<std::size_t>(found.size() * replicas.size(), 16));
  parts.reserve(batch.capacity());
  for (const Overlap& overlap : found) {
    const Tiles slabs = Tiles::slabs(overlap.places, most_ / std::ssize(summands));
    for (Index n = 0; n < slabs.size() * std::ssize(replicas); ++n) {
      const Box box = slabs[n % slabs.size()];
      Asked& asked =
          batch.emplace_back(Asked{overlap.position + replicas[n / slabs.size()], box, {}});
      for (const Index summand : summands) {
        parts.push_back({value_, asked.position + summand, box,
                         asked.summands.emplace_back(Array::zeros(box.shape)).values.data()});
        elements += volume(box.shape) + Index{sizeof(BlockPart) / sizeof(double)};
      }
      if (elements >= most_) deliver();
    }
  }
  deliver();
}

void BlockReader::for_each_replica(const Patch& patch, const Visit& visit) const {
  visit_copies(overlaps(patch), replicas_, summands_, visit);
}

void BlockReader::read_first(const Patch& patch, std::span<const Index> summands,
                             double* values) const {
  const std::vector<Overlap> all = overlaps(patch);
  if (all.size() == 1 && all[0].places.shape == patch.box.shape && summands.size() == 1)
    return subject_->read({{value_, all[0].position, all[0].places, values}});
  visit_copies(all, {replicas_.data(), 1}, summands,
               [&](const Block& part, const CombinedBlock& block) {
                 spread_out(part, block.values.values.data(), patch.box, values);
               });
}

void BlockReader::read(const Patch& patch, double* values) const {
  read_first(patch, summands_, values);
}

void BlockReader::read_kept(const Patch& patch, double* values) const {
  read_first(patch, {summands_.data(), 1}, values);
}

reference::Estimate BlockReader::read_with_bounds(const Patch& patch) const {
  reference::Estimate all{Array::zeros(patch.box.shape),
                          std::vector<double>(volume(patch.box.shape))};
  visit_copies(overlaps(patch), {replicas_.data(), 1}, summands_,
               [&](const Block& part, const CombinedBlock& block) {
                 spread_out(part, block.values.values.data(), patch.box, all.value.values.data());
                 if (!block.bound.empty())
                   spread_out(part, block.bound.data(), patch.box, all.bound.data());
               });
  return all;
}

void BlockReader::keep(const Patch& patch, const double* values) const {
  std::vector<std::vector<double>> copies;
  std::vector<BlockPart> parts;
  for (const Overlap& overlap : overlaps(patch)) {
    double* copy = copies.emplace_back(volume(overlap.places.shape)).data();
    pick_out(patch.box, values, part_at(overlap.position, overlap.places), copy);
    parts.push_back({value_, overlap.position, overlap.places, copy});
  }
  subject_->live()->write(parts);
}

BlockList BlockReader::read_blocks() const {
  BlockList blocks;
  std::vector<BlockPart> parts;
  for (Index position = 0; position < map_.layout().mesh.size(); ++position) {
    Array& block = blocks.emplace_back(Array::zeros(map_.layout().local_shape(position)));
    if (block.size() > 0)
      parts.push_back({value_, position, whole_box(block.shape), block.values.data()});
  }
  subject_->read(parts);
  return blocks;
}

bool BlockReader::is_finite() const {
  const Layout& layout = map_.layout();
  const World& judges = subject_->judges();
  bool finite = true;
  std::vector<double> values;
  if (summands_.size() == 1) {
    for (Index position = 0; position < layout.mesh.size(); ++position) {
      if (!judges.owns(layout.mesh.rank_at(position))) continue;
      const Box block = whole_box(layout.local_shape(position));
      for_each_slab(block, most_, [&](const Box& slab, Range within) {
        values.resize(within.length());
        subject_->read({{value_, position, slab, values.data()}});
        finite &= all_finite(values);
      });
    }
  } else {
    // A summand of a maximum may be infinite where the tensor is not.
    const Tiles slabs = Tiles::slabs(whole_box(layout.shape), most_);
    for (Index n = judges.process(); n < slabs.size(); n += judges.size()) {
      values.assign(volume(slabs[n].shape), 0);
      read({0, slabs[n]}, values.data());
      finite &= all_finite(values);
    }
  }
  subject_->team(1).combine(std::span(&finite, 1), [](bool& own, bool other) { own &= other; });
  return finite;
}

}  // namespace distop
