#include "check/holdings.hpp"

namespace distop {

using reference::Patch;

Holdings::Holdings(Courier& courier, ValueId value, bool rankwise, Index most)
    : courier_(&courier),
      value_(value),
      placed_(courier.executor().plan(), value, rankwise),
      most_(most) {
  const Layout& layout = placed_.layout();
  replicas_ = layout.mesh.offsets_along(rankwise ? Dims{} : layout.replica_axes());
  summands_ = layout.mesh.offsets_along(layout.partial);
  for (int d = 0; d < layout.shape.size(); ++d)
    is_tiled_.push_back(is_tiling(layout.cuts[d], layout.shape[d]));
}

std::vector<Holdings::Overlap> Holdings::overlaps(const Patch& patch) const {
  if (volume(patch.box.shape) == 0) return {};
  if (placed_.rankwise()) return {{patch.array, patch.box, patch.box.start}};
  const Layout& layout = placed_.layout();
  std::vector<Overlap> found{{0, {}, {}}};
  for (int d = 0; d < layout.shape.size(); ++d) {
    const Range wanted = patch.box.range(d);
    std::span<const Span> spans = layout.cuts[d].spans;
    if (is_tiled_[d]) {
      spans = {std::ranges::partition_point(
                   spans, [&](const Span& span) { return span.range().stop <= wanted.start; }),
               std::ranges::partition_point(
                   spans, [&](const Span& span) { return span.start < wanted.stop; })};
    }
    std::vector<Overlap> longer;
    for (const Span& span : spans) {
      const Index position =
          layout.mesh.offset_of(layout.cuts[d].axes, &span - layout.cuts[d].spans.data());
      for (const Stretch& stretch : stretches(span, layout.shape[d])) {
        const Range range = clip(stretch.range, wanted);
        for (std::size_t i = 0; !range.empty() && i < found.size(); ++i) {
          Overlap& overlap = longer.emplace_back(found[i]);
          overlap.position += position;
          overlap.box.push_back(range);
          overlap.in_block.push_back(stretch.offset + range.start - stretch.range.start);
        }
      }
    }
    found = std::move(longer);
  }
  return found;
}

void Holdings::visit_copies(const Patch& patch, std::span<const Index> replicas,
                            std::span<const Index> summands, const Visit& visit) const {
  struct Asked {
    Index position;
    Box box;
    BlockList summands;
  };
  std::vector<Asked> batch;
  std::vector<Courier::Part> parts;
  Index elements = 0;
  const auto deliver = [&] {
    courier_->read(parts);
    for (Asked& asked : batch) {
      visit(asked.box, combined(asked.position, std::move(asked.summands), placed_.layout().reduce,
                                courier_->executor().plan().source->dtype));
    }
    batch.clear();
    parts.clear();
    elements = 0;
  };
  for (const Overlap& overlap : overlaps(patch)) {
    const Tiles slabs = Tiles::slabs(overlap.box, most_ / std::ssize(summands));
    for (Index n = 0; n < slabs.size() * std::ssize(replicas); ++n) {
      const Box box = slabs[n % slabs.size()];
      Box in_block = box;
      for (int d = 0; d < box.shape.size(); ++d)
        in_block.start[d] += overlap.in_block[d] - overlap.box.start[d];
      Asked& asked = batch.emplace_back(
          Asked{overlap.position + replicas.rbegin()[n / slabs.size()], box, {}});
      for (const Index summand : summands) {
        parts.push_back({value_, asked.position + summand, in_block,
                         asked.summands.emplace_back(Array::zeros(box.shape)).values.data()});
        elements += volume(box.shape) + Index{sizeof(Courier::Part) / sizeof(double)};
      }
      if (elements >= most_) deliver();
    }
  }
  deliver();
}

void Holdings::for_each_replica(const Patch& patch, const Visit& visit) const {
  visit_copies(patch, replicas_, summands_, visit);
}

void Holdings::read_first(const Patch& patch, std::span<const Index> summands,
                          double* values) const {
  if (const auto all = overlaps(patch);
      all.size() == 1 && all[0].box == patch.box && summands.size() == 1)
    return courier_->read({{value_, all[0].position, {all[0].in_block, patch.box.shape}, values}});
  visit_copies(patch, {replicas_.data(), 1}, summands, [&](const Box& box, const Combined& block) {
    copy_shared(box, block.values.values.data(), patch.box, values);
  });
}

void Holdings::read(const Patch& patch, double* values) const {
  read_first(patch, summands_, values);
}

void Holdings::read_kept(const Patch& patch, double* values) const {
  read_first(patch, {summands_.data(), 1}, values);
}

reference::Estimate Holdings::read_with_doubts(const Patch& patch) const {
  reference::Estimate all{Array::zeros(patch.box.shape),
                          std::vector<double>(volume(patch.box.shape))};
  visit_copies(patch, {replicas_.data(), 1}, summands_, [&](const Box& box, const Combined& block) {
    copy_shared(box, block.values.values.data(), patch.box, all.value.values.data());
    if (!block.doubt.empty()) copy_shared(box, block.doubt.data(), patch.box, all.bound.data());
  });
  return all;
}

void Holdings::keep(const Patch& patch, const double* values) const {
  std::vector<std::vector<double>> copies;
  std::vector<Courier::Part> parts;
  for (const Overlap& overlap : overlaps(patch)) {
    double* copy = copies.emplace_back(volume(overlap.box.shape)).data();
    copy_shared(patch.box, values, overlap.box, copy);
    parts.push_back({value_, overlap.position, {overlap.in_block, overlap.box.shape}, copy});
  }
  courier_->write(parts);
}

bool Holdings::share_is_finite() const {
  Executor& executor = courier_->executor();
  bool finite = true;
  const auto scan = [&](Range within, const double* values) {
    finite &= std::all_of(values, values + within.length(),
                          [](double value) { return std::isfinite(value); });
  };
  if (summands_.size() == 1) {
    for (const LocalBlock& block : executor.storage().blocks(value_))
      read_block(executor.backend(), block.view, scan);
    return finite;
  }
  // A summand of a maximum may be infinite where the tensor is not.
  const Tiles slabs = Tiles::slabs(whole_box(placed_.layout().shape), most_);
  for (Index n = executor.world().process(); n < slabs.size(); n += executor.world().size()) {
    std::vector<double> values(volume(slabs[n].shape));
    read({0, slabs[n]}, values.data());
    scan({0, std::ssize(values)}, values.data());
  }
  return finite;
}

}  // namespace distop
