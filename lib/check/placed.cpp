#include "check/placed.hpp"

namespace distop {
namespace {

void combine_element(Combined& result, const BlockList& summands, Index i, Reduce reduce,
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
    result.doubt.push_back(unit * magnitude / divisor + n * format_of(dtype).smallest);
    return;
  }
  value = extreme;
  if (reduce != Reduce::logsumexp) return;
  if (std::isfinite(extreme)) {
    double weight = 0;
    for (const Array& summand : summands) weight += std::exp(summand.values[i] - extreme);
    value += std::log(weight);
  }
  result.doubt.push_back(unit * (std::abs(value) + std::log(n) + 1));
}

}  // namespace

Placed::Placed(const Plan& plan, ValueId value, bool rankwise)
    : layout_(plan.values[value].layout.get()) {
  if (!rankwise) return;
  starts_.push_back(0);
  for (Index position = 0; position < layout_->mesh.size(); ++position) {
    starts_.push_back(starts_.back() + volume(layout_->block(position).shape));
  }
}

void Placed::for_each_run(Index position, const Visit& visit, std::optional<Range> within) const {
  const Range range = within ? *within : Range{0, volume(layout_->block(position).shape)};
  if (!rankwise()) return distop::for_each_run(*layout_, position, range, visit);
  if (!range.empty()) visit(range.start, starts_[position] + range.start, range.length());
}

void Placed::for_each_run(const reference::Patch& patch, const Visit& visit) const {
  const Index start = rankwise() ? starts_[patch.array] : 0;
  for_each_shared_run(patch.box, box_of(patch.array),
                      [&](Index in_patch, Index in_array, Index count) {
                        visit(in_patch, start + in_array, count);
                      });
}

Box Placed::box_of(Index array) const {
  return whole_box(rankwise() ? layout_->block(array).shape : layout_->shape);
}

reference::Patch Placed::patch_of(Index position) const {
  const Box block = layout_->block(position);
  return {rankwise() ? position : 0, rankwise() ? whole_box(block.shape) : block};
}

Dims Placed::index_of(Index position, Index in_block, Index in_whole) const {
  return rankwise() ? unravel(in_block, layout_->block(position).shape)
                    : unravel(in_whole, layout_->shape);
}

Array Placed::block_of(const Array& whole, Index position, const Source* splitter) const {
  Array block{layout_->block(position).shape, {}};
  block.values.reserve(volume(block.shape));
  for_each_run(position, [&](Index in_block, Index in_whole, Index count) {
    const auto first = whole.values.begin() + in_whole;
    block.values.insert(block.values.end(), first, first + count);
    if (splitter == nullptr) return;
    splitter->split(*layout_, layout_->summand_at(position), in_whole, count,
                    &block.values[in_block]);
  });
  return block;
}

void Placed::copy_into(Array& whole, Index position, const std::vector<double>& block) const {
  for_each_run(position, [&](Index in_block, Index in_whole, Index count) {
    std::copy_n(&block[in_block], count, &whole.values[in_whole]);
  });
}

void Placed::make(const Source& source, Index position, Range within, double* values) const {
  const Index summand = layout_->summand_at(position);
  const auto make_run = [&](Index in_block, Index in_whole, Index count) {
    double* run = values + (in_block - within.start);
    source.make(in_whole, count, run);
    source.split(*layout_, summand, in_whole, count, run);
  };
  for_each_run(position, make_run, within);
}

void Placed::make(const Source& source, const reference::Patch& patch, double* values) const {
  for_each_run(patch, [&](Index in_patch, Index in_whole, Index count) {
    source.make(in_whole, count, values + in_patch);
  });
}

Combined combined(Index position, BlockList summands, Reduce reduce, DType dtype) {
  if (summands.size() == 1) return {position, std::move(summands[0]), {}};
  Combined result{position, summands[0], {}};
  for (Index i = 0; i < result.values.size(); ++i)
    combine_element(result, summands, i, reduce, dtype);
  return result;
}

std::vector<Combined> combine(const Layout& layout, BlockList blocks, DType dtype) {
  const Mesh& mesh = layout.mesh;
  const std::vector<Index> offsets = mesh.offsets_along(layout.partial);
  std::vector<Combined> all;
  for (Index position = 0; position < mesh.size(); ++position) {
    if (layout.summand_at(position) != 0) continue;
    BlockList summands;
    summands.reserve(offsets.size());
    for (const Index offset : offsets) summands.push_back(std::move(blocks[position + offset]));
    all.push_back(combined(position, std::move(summands), layout.reduce, dtype));
  }
  return all;
}

reference::Members members_of(const Tensor& tensor) {
  if (!tensor.grid) return {};
  reference::Members members{tensor.grid->shape(), {}};
  for (Index member = 0; member < tensor.grid->size(); ++member) {
    const auto position = tensor.layout->mesh.position_of(tensor.grid->rank_at(member));
    members.boxes.push_back(position ? std::optional(tensor.layout->block(*position))
                                     : std::nullopt);
  }
  return members;
}

}  // namespace distop
