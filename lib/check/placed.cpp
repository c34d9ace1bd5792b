#include "check/placed.hpp"

namespace distop {
namespace {

void combine_element(Combined& result, const std::vector<const Array*>& summands, Index i,
                     Reduce reduce, DType dtype) {
  const auto n = static_cast<double>(summands.size());
  double sum = 0;
  double magnitude = 0;
  double extreme = neutral_of(reduce);
  for (const Array* summand : summands) {
    const double value = summand->values[i];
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
    for (const Array* summand : summands) weight += std::exp(summand->values[i] - extreme);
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

std::vector<Combined> combine(const Layout& layout, BlockList blocks, DType dtype) {
  const Mesh& mesh = layout.mesh;
  Dims extents = Dims::filled(mesh.shape().size(), 1);
  for (const Index axis : layout.partial) extents[axis] = mesh.shape()[axis];
  std::vector<Combined> all;
  for (Index position = 0; position < mesh.size(); ++position) {
    if (layout.summands() == 1) {
      all.push_back({position, std::move(blocks[position]), {}});
    } else if (layout.summand_at(position) == 0) {
      std::vector<const Array*> summands;
      for_each_index(extents, [&](const Dims& step) {
        summands.push_back(&blocks[position + ravel(step, mesh.shape())]);
      });
      Combined& result = all.emplace_back(Combined{position, blocks[position], {}});
      for (Index i = 0; i < result.values.size(); ++i)
        combine_element(result, summands, i, layout.reduce, dtype);
    }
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
