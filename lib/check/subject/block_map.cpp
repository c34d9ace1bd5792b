#include "check/subject/block_map.hpp"

namespace distop {
namespace {

void combine_element(CombinedBlock& result, const BlockList& summands, Index i, Reduce reduce,
                     DType dtype) {
  const auto n = static_cast<double>(summands.size());
  double sum = 0;
  double magnitude = 0;
  double extreme = neutral_of(reduce);
  for (const Array& summand : summands) {
    const double value = summand.values[i];
    sum += value;
    magnitude += std::abs(value);
    if (std::isnan(value) || (reduce == Reduce::min ? value < extreme : value > extreme))
      extreme = value;
  }
  const double unit =
      format_of(dtype).unit * (3 + std::log2(n)) + format_of(accumulator_of(dtype)).unit * n;
  double& value = result.values.values[i];
  if (adds(reduce)) {
    const double divisor = reduce == Reduce::avg ? n : 1;
    value = is_integer(dtype) ? rounded_to(dtype, sum) : sum / divisor;
    result.bound.push_back(unit * magnitude / divisor + n * format_of(dtype).smallest);
    return;
  }
  value = extreme;
  if (reduce != Reduce::logsumexp) return;
  if (std::isfinite(extreme)) {
    double weight = 0;
    for (const Array& summand : summands) weight += std::exp(summand.values[i] - extreme);
    value += std::log(weight);
  }
  result.bound.push_back(unit * (std::abs(value) + std::log(n) + 1));
}

}  // namespace

BlockMap::BlockMap(const Plan& plan, ValueId value, bool rankwise)
    : layout_(plan.values[value].layout.get()), dtype_(plan.values[value].dtype) {
  if (!rankwise) return;
  starts_.push_back(0);
  for (Index position = 0; position < layout_->mesh.size(); ++position) {
    starts_.push_back(starts_.back() + volume(layout_->local_shape(position)));
  }
}

void BlockMap::for_each_run(Index position, const Visit& visit, std::optional<Range> within) const {
  const Range range = within ? *within : Range{0, volume(layout_->local_shape(position))};
  if (!rankwise()) return layout_->held_at(position).for_each_run(box_of(0), range, visit);
  if (!range.empty()) visit(range.start, starts_[position] + range.start, range.length());
}

void BlockMap::for_each_run(const reference::Patch& patch, const Visit& visit) const {
  const Index start = rankwise() ? starts_[patch.array] : 0;
  for_each_shared_run(patch.box, box_of(patch.array),
                      [&](Index in_patch, Index in_array, Index count) {
                        visit(in_patch, start + in_array, count);
                      });
}

Box BlockMap::box_of(Index array) const {
  return whole_box(rankwise() ? layout_->local_shape(array) : layout_->shape);
}

Block BlockMap::block_of(Index position) const {
  return rankwise() ? Block(box_of(position)) : layout_->held_at(position);
}

void BlockMap::copy_out(const std::vector<double>& whole, const reference::Patch& patch,
                        double* values) const {
  for_each_run(patch, [&](Index in_patch, Index in_whole, Index count) {
    std::copy_n(&whole[in_whole], count, values + in_patch);
  });
}

void BlockMap::copy_in(const double* values, const reference::Patch& patch,
                       std::vector<double>& whole) const {
  for_each_run(patch, [&](Index in_patch, Index in_whole, Index count) {
    std::copy_n(values + in_patch, count, &whole[in_whole]);
  });
}

void BlockMap::split(const FillGenerator& generator, Index position, Range within,
                     double* values) const {
  if (layout_->summands() == 1) return;
  const Index summand = layout_->summand_at(position);
  const auto split_run = [&](Index in_block, Index in_whole, Index count) {
    generator.split(*layout_, summand, in_whole, count, values + (in_block - within.start));
  };
  for_each_run(position, split_run, within);
}

void BlockMap::make(const FillGenerator& generator, Index position, Range within,
                    double* values) const {
  const auto make_run = [&](Index in_block, Index in_whole, Index count) {
    generator.make(in_whole, count, values + (in_block - within.start));
  };
  for_each_run(position, make_run, within);
}

void BlockMap::make(const FillGenerator& generator, const reference::Patch& patch,
                    double* values) const {
  for_each_run(patch, [&](Index in_patch, Index in_whole, Index count) {
    generator.make(in_whole, count, values + in_patch);
  });
}

// A reader takes boxes, so the box around the pieces is read slab by slab. Slabs that hold none of
// them are skipped.
void read_block_of(const reference::Reader& reader, Index array, const Block& block,
                   double* values) {
  if (block.is_box()) return reader.read({array, block.box()}, values);
  if (block.size() == 0) return;
  std::vector<double> around;
  std::vector<double> picked;
  for_each_slab(block.hull(), block.size(), [&](const Box& slab, Range) {
    const Box places = block.places_within(slab);
    const Block part = block.part(places);
    if (part.size() == 0) return;
    const Box hull = part.hull();
    around.resize(volume(hull.shape));
    picked.resize(part.size());
    reader.read({array, hull}, around.data());
    pick_out(hull, around.data(), part, picked.data());
    copy_shared(places, picked.data(), whole_box(block.shape()), values);
  });
}

CombinedBlock combined(Index position, BlockList summands, Reduce reduce, DType dtype) {
  if (summands.size() == 1) return {position, std::move(summands[0]), {}};
  CombinedBlock result{position, summands[0], {}};
  for (Index i = 0; i < result.values.size(); ++i)
    combine_element(result, summands, i, reduce, dtype);
  return result;
}

std::vector<CombinedBlock> combine(const Layout& layout, BlockList blocks, DType dtype) {
  const Mesh& mesh = layout.mesh;
  const std::vector<Index> offsets = mesh.offsets_along(layout.partial);
  std::vector<CombinedBlock> all;
  for (Index position = 0; position < mesh.size(); ++position) {
    if (layout.summand_at(position) != 0) continue;
    BlockList summands;
    summands.reserve(offsets.size());
    for (const Index offset : offsets) summands.push_back(std::move(blocks[position + offset]));
    all.push_back(combined(position, std::move(summands), layout.reduce, dtype));
  }
  return all;
}

}  // namespace distop
