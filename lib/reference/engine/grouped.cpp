#include "reference/engine/grouped.hpp"

namespace distop::reference {
namespace {

// Where a tensor has its channels, and how many make a group.
struct Channels {
  int dim;
  Index size;

  // `box` holds whole groups, or a part of one.
  Box unflattened(Box box) const {
    const Range range = box.range(dim);
    const Index length = std::min(range.length(), size);
    box = with_range(box, dim, {range.start / size, ceil_div(range.stop, size)});
    box.start.insert(dim + 1, range.start % size);
    box.shape.insert(dim + 1, length);
    return box;
  }

  // The reverse.
  Box flattened(const Box& box) const {
    const Index first = box.start[dim] * size + box.start[dim + 1];
    Box flat;
    for (int d = 0; d < box.shape.size(); ++d) {
      if (d != dim + 1) flat.push_back(box.range(d));
    }
    return with_range(flat, dim, {first, first + box.shape[dim] * box.shape[dim + 1]});
  }

  // The end of a group, whole groups, and the start of another, as far as `box` has any.
  std::vector<Box> parts_of(const Box& box) const {
    const Range range = box.range(dim);
    const Index head = std::min(ceil_div(range.start, size) * size, range.stop);
    const Index tail = std::max(range.stop / size * size, head);
    std::vector<Box> parts;
    for (const Range part :
         {Range{range.start, head}, Range{head, tail}, Range{tail, range.stop}}) {
      if (!part.empty()) parts.push_back(with_range(box, dim, part));
    }
    return parts;
  }

  Reader unflattened(const Reader& flat) const {
    if (!flat) return {};
    const auto read = [flat, self = *this](const Patch& patch, double* values) {
      const Box& box = patch.box;
      if (box.shape[self.dim + 1] == self.size) return flat.read({0, self.flattened(box)}, values);
      for (Index group = box.start[self.dim]; group < box.range(self.dim).stop; ++group) {
        const Box part = with_range(box, self.dim, {group, group + 1});
        std::vector<double> own(volume(part.shape));
        flat.read({0, self.flattened(part)}, own.data());
        copy_shared(part, own.data(), box, values);
      }
    };
    return {read, flat.is_finite};
  }
};

class GroupedEvaluator final : public Evaluator {
 public:
  GroupedEvaluator(std::unique_ptr<Evaluator> inner, Channels channels)
      : inner_(std::move(inner)), channels_(channels) {}

  Index tile_size() const override { return inner_->tile_size(); }
  double cost(const Patch& tile) const override {
    double total = 0;
    for (const Box& part : channels_.parts_of(tile.box))
      total += inner_->cost({0, channels_.unflattened(part)});
    return total;
  }

  Estimate evaluate(const Patch& tile, const Team& team) override {
    Estimate all{Array::zeros(tile.box.shape), std::vector<double>(volume(tile.box.shape))};
    for (const Box& box : channels_.parts_of(tile.box)) {
      const Estimate part = inner_->evaluate({0, channels_.unflattened(box)}, team);
      if (!part.noise.empty()) all.noise.resize(all.bound.size());
      for_each_shared_run(box, tile.box, [&](Index from, Index to, Index count) {
        for (Index i = 0; i < count; ++i) {
          all.value.values[to + i] = part.value.values[from + i];
          all.bound[to + i] = part.bound_at(from + i);
          if (!part.noise.empty()) all.noise[to + i] = part.noise[from + i];
          if (part.is_excused(from + i)) all.excuse(to + i);
        }
      });
    }
    return all;
  }

 private:
  std::unique_ptr<Evaluator> inner_;
  Channels channels_;
};

class GroupedOp final : public ReferenceOp {
 public:
  GroupedOp(const Problem& problem, const Grouped& definition)
      : ReferenceOp(problem, {{{problem.inputs[0]}}}) {
    Problem unflattened = problem;
    for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
      const auto dim = static_cast<int>(definition.channel_dims[static_cast<Index>(i)]);
      const Index size = std::max<Index>(problem.inputs[i][dim] / definition.groups, 1);
      channels_.push_back({dim, size});
      unflattened.inputs[i][dim] /= size;
      unflattened.inputs[i].insert(dim + 1, size);
    }
    inner_ = make_reference(unflattened, definition.write(unflattened));
  }

  std::unique_ptr<Evaluator> evaluator(Query query, const Resources& resources) const override {
    const Channels of_result = channels_[query.kind == Query::Kind::gradient ? query.index : 0];
    for (auto* readers : {&query.inputs, &query.directions, &query.output_gradients}) {
      for (std::size_t i = 0; i < readers->size(); ++i)
        (*readers)[i] = channels_[i].unflattened((*readers)[i]);
    }
    return std::make_unique<GroupedEvaluator>(inner_->evaluator(std::move(query), resources),
                                              of_result);
  }

 private:
  std::vector<Channels> channels_;  // by input
  std::unique_ptr<ReferenceOp> inner_;
};

}  // namespace

std::unique_ptr<ReferenceOp> make_reference(const Problem& problem, const Grouped& definition) {
  return std::make_unique<GroupedOp>(problem, definition);
}

}  // namespace distop::reference
