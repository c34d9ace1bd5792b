#include "reference/smooth.hpp"

#include <algorithm>

#include "reference/terms.hpp"

namespace distop::reference {
namespace {

using Tensor = Smooth::Tensor;

// The part of a tensor that goes with a box of x.
Box box_of(const Tensor& tensor, const Box& space) {
  Box box;
  for (const Index d : tensor.dims)
    box.push_back(d == none ? Range{0, 1} : space.range(static_cast<int>(d)));
  return box;
}

// Along the dimensions of x, the strides of a tensor's `box`.
Dims strides_of(const Tensor& tensor, const Box& box, int ndim) {
  const Dims own = row_major_strides(box.shape);
  Dims strides = Dims::filled(ndim, 0);
  for (int d = 0; d < own.size(); ++d) {
    if (tensor.dims[d] != none) strides[tensor.dims[d]] = own[d];
  }
  return strides;
}

// `box` with the dimensions that are in `dims`, or with `keep` those that are not, cut to length 1.
Box flattened(Box box, const Dims& dims, bool keep = false) {
  for (int d = 0; d < box.shape.size(); ++d) {
    if (dims.contains(d) != keep) box.shape[d] = 1;
  }
  return box;
}

std::vector<Index> offsets_of(const Dims& shape, const Dims& strides) {
  std::vector<Index> offsets(volume(shape));
  Index filled = std::min<Index>(volume(shape), 1);
  for (int d = shape.size() - 1; d >= 0; filled *= shape[d--]) {
    for (Index i = filled; i < filled * shape[d]; ++i)
      offsets[i] = offsets[i - filled] + strides[d];
  }
  return offsets;
}

// An operand within a piece of x.
class Operand {
 public:
  Operand(const Tensor& tensor, const Box& piece, const Dims& within, const Reader& values,
          const Reader& slopes) {
    const Box box = box_of(tensor, piece);
    strides_ = strides_of(tensor, box, piece.shape.size());
    offsets_ = offsets_of(flattened(piece, within, true).shape, strides_);
    values_.resize(volume(box.shape));
    slopes_.resize(values_.size());
    if (values) values.read({0, box}, values_.data());
    if (slopes) slopes.read({0, box}, slopes_.data());
  }

  Numbers row(const Dims& first) const {
    const Index start = dot(first, strides_);
    return tabulate(offsets_.size(), [&](std::size_t i) {
      return Number(values_[start + offsets_[i]], slopes_[start + offsets_[i]]);
    });
  }

 private:
  Dims strides_;
  std::vector<Index> offsets_;
  std::vector<double> values_;
  std::vector<double> slopes_;
};

class RowEvaluator final : public Evaluator {
 public:
  RowEvaluator(const Smooth& definition, const Dims& x, Result result, const Means& means)
      : definition_(definition),
        space_(whole_box(x)),
        result_(std::move(result)),
        tensor_((is_gradient() ? definition.inputs : definition.outputs)[result_.index]),
        within_(definition.within.value_or(Smooth::like(x).dims)),
        length_(volume(flattened(space_, within_, true).shape)),
        whole_rows_(definition.within && length_ <= 8 * means.light_tile()),
        tile_size_(std::max(means.light_tile(), whole_rows_ ? length_ : 0)) {
    if (definition.within && !whole_rows_) sweep(means.everyone);
  }

  Index tile_size() const override { return tile_size_; }
  double cost(const Patch& tile) const override {
    // A formula costs far more for each element than reading it does.
    const Dims shape = space_of(tile.box).shape;
    return 64 * static_cast<double>(volume(shape)) + cost_of_reading(shape, space_.shape);
  }

  Estimate evaluate(const Patch& tile, const Team& team) override {
    Numbers numbers(volume(tile.box.shape));
    std::vector<Tally> tallies(tensor_.summed ? numbers.size() : 0);
    for_each_piece(space_of(tile.box), team, [&](const Box& piece) {
      const Numbers values = run(piece, false);
      if (tensor_.summed) return add_up(values, piece, tallies, tile.box);
      copy_shared(box_of(tensor_, piece), values.begin(), tile.box, numbers.begin());
    });
    if (tensor_.summed) {
      team.combine(std::span(tallies), [](Tally& own, const Tally& other) { own.merge(other); });
    } else {
      // One member has made each element, and the others hold zero.
      team.combine(std::span(numbers), [](Number& own, const Number& other) {
        own.value += other.value;
        own.slope += other.slope;
        own.slope_error += other.slope_error;
        own.doubt = {own.doubt.error + other.doubt.error, own.doubt.spread + other.doubt.spread};
      });
    }
    for (std::size_t i = 0; i < tallies.size(); ++i) {
      numbers[i] = tallies[i].total();
      if (tensor_.divisor != 1) numbers[i] = numbers[i] / tensor_.divisor;
    }
    return estimate_of(result_, tile.box.shape, numbers);
  }

 private:
  bool is_gradient() const { return result_.kind == Result::Kind::gradient; }
  bool is_per_row() const {
    return !tensor_.summed && !within_.empty() && !tensor_.dims.contains(within_[0]);
  }

  // The box of x that a tile of the result is computed from.
  Box space_of(const Box& tile) const {
    // Once the statistics are known, any part of a row gives the row's value.
    Box space = is_per_row() && !whole_rows_ ? flattened(space_, within_) : space_;
    for (int d = 0; d < tile.shape.size(); ++d) {
      const Index along = tensor_.dims[d];
      if (along == none || (whole_rows_ && within_.contains(along))) continue;
      space.start[along] = tile.start[d];
      space.shape[along] = tile.shape[d];
    }
    return space;
  }

  template <typename Visit>
  void for_each_piece(const Box& space, const Team& team, Visit visit) const {
    const Tiles pieces = whole_rows_ ? Tiles::slabs(flattened(space, within_),
                                                    tile_size_ / std::max<Index>(length_, 1))
                                     : Tiles::slabs(space, tile_size_);
    for (Index n = team.place; n < pieces.size(); n += team.size) {
      Box piece = pieces[n];
      for (const Index d : whole_rows_ ? within_ : Dims{}) piece.shape[d] = space.shape[d];
      visit(piece);
    }
  }

  // The formula's values on a piece: in the shape of x if they are still to be summed, or else in
  // that of the result.
  Numbers run(const Box& piece, bool gathers) {
    std::vector<Operand> operands;
    operands.reserve(definition_.inputs.size() + 1);
    for (std::size_t i = 0; i < definition_.inputs.size(); ++i) {
      operands.emplace_back(definition_.inputs[i], piece, within_, result_.inputs[i],
                            result_.directions.empty() ? Reader{} : result_.directions[i]);
    }
    if (is_gradient())
      operands.emplace_back(definition_.outputs[0], piece, within_, result_.dy, Reader{});
    const Dims shape = is_per_row() ? flattened(piece, within_).shape : piece.shape;
    const Dims strides = row_major_strides(shape);
    const std::vector<Index> offsets =
        offsets_of(flattened(whole_box(shape), within_, true).shape, strides);
    Numbers values(gathers ? 0 : volume(shape));
    Smooth::Inputs inputs(definition_.inputs.size());
    for_each_index(flattened(piece, within_).shape, [&](const Dims& first) {
      for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = operands[i].row(first);
      Row row(static_cast<double>(length_), statistics_of(piece, first), gathers);
      const Numbers made = is_gradient() ? definition_.backward(result_.index, inputs,
                                                                operands.back().row(first), row)
                                         : definition_.forward(result_.index, inputs, row);
      asked_ = row.asked();
      const Index start = dot(first, strides);
      for (std::size_t i = 0; !gathers && i < offsets.size(); ++i)
        values[start + offsets[i]] = made[i];
    });
    return values;
  }

  void add_up(const Numbers& terms, const Box& piece, std::vector<Tally>& tallies,
              const Box& tile) const {
    const Dims strides = row_major_strides(piece.shape);
    const std::vector<Index> starts =
        offsets_of(flattened(piece, tensor_.dims, true).shape, strides);
    const std::vector<Index> offsets = offsets_of(flattened(piece, tensor_.dims).shape, strides);
    for_each_shared_run(box_of(tensor_, piece), tile, [&](Index from, Index to, Index count) {
      for (Index j = 0; j < count; ++j) {
        tallies[to + j].add(tabulate(
            offsets.size(), [&](std::size_t i) { return terms[starts[from + j] + offsets[i]]; }));
      }
    });
  }

  std::span<Row::Statistic> statistics_of(const Box& piece, Dims first) {
    if (statistics_.empty()) return {};
    for (int d = 0; d < first.size(); ++d) first[d] += within_.contains(d) ? 0 : piece.start[d];
    return statistics_[ravel(first, flattened(space_, within_).shape)];
  }

  // Rows that are too long to hold are few, so everyone can keep the statistics of all.
  void sweep(const Team& everyone) {
    if (volume(space_.shape) == 0) return;
    run(flattened(space_, {}, true), false);  // one element tells how many the formula asks for
    statistics_.resize(volume(flattened(space_, within_).shape));
    std::vector<Row::Statistic> latest(statistics_.size());
    for (std::size_t left = asked_; left > 0; --left) {
      for (std::vector<Row::Statistic>& row : statistics_) row.emplace_back();
      for_each_piece(space_, everyone, [&](const Box& piece) { run(piece, true); });
      for (std::size_t r = 0; r < latest.size(); ++r) latest[r] = statistics_[r].back();
      everyone.combine(std::span(latest), [](Row::Statistic& own, const Row::Statistic& other) {
        own.sum.merge(other.sum);
        own.extreme.merge(other.extreme);
      });
      for (std::size_t r = 0; r < latest.size(); ++r) statistics_[r].back() = latest[r];
    }
  }

  const Smooth& definition_;
  Box space_;
  Result result_;
  const Tensor& tensor_;
  Dims within_;
  Index length_;  // of a row
  bool whole_rows_;
  Index tile_size_;
  std::vector<std::vector<Row::Statistic>> statistics_;  // by row, if rows are not whole
  std::size_t asked_ = 0;
};

std::vector<Form> outputs_of(const Smooth& definition, const Dims& x) {
  std::vector<Form> forms;
  forms.reserve(definition.outputs.size());
  for (const Tensor& output : definition.outputs)
    forms.push_back({{box_of(output, whole_box(x)).shape}});
  return forms;
}

class RowMeaning final : public Meaning {
 public:
  RowMeaning(const Problem& problem, Smooth definition)
      : Meaning(problem, outputs_of(definition, problem.inputs[0])),
        definition_(std::move(definition)) {}

  std::unique_ptr<Evaluator> evaluator(Result result, const Means& means) const override {
    return std::make_unique<RowEvaluator>(definition_, inputs()[0].shapes[0], std::move(result),
                                          means);
  }

 private:
  Smooth definition_;
};

}  // namespace

// Beyond the known statistics, a part stands in for its row.
template <typename Add>
Row::Statistic Row::next(Add add) {
  Statistic own;
  Statistic& statistic = asked_ < known_.size() ? known_[asked_] : own;
  if (++asked_ + (gathers_ ? 1 : 0) > known_.size()) add(statistic);
  return statistic;
}

Number Row::sum(const Numbers& terms) {
  Number sum = next([&](Statistic& statistic) { statistic.sum.add(terms); }).sum.total();
  sum.doubt.spread = 0;
  return sum;
}

Extreme Row::extreme(const Numbers& row, double sign) {
  return next([&](Statistic& statistic) { statistic.extreme.add(row, sign); }).extreme;
}

Smooth::Tensor Smooth::like(const Dims& x) {
  Tensor tensor;
  for (int d = 0; d < x.size(); ++d) tensor.dims.push_back(d);
  return tensor;
}

std::unique_ptr<Meaning> meaning_of(const Problem& problem, Smooth definition) {
  return std::make_unique<RowMeaning>(problem, std::move(definition));
}

Estimate estimate_of(const Result& result, const Dims& shape, const Numbers& numbers) {
  // A kernel may arrange the formula otherwise. A foreign one may also keep what it needs for the
  // backward pass, such as its own output, in the dtype.
  Precision precision = result.precision;
  precision.arithmetic *= 2;
  if (precision.foreign)
    precision.arithmetic = std::max(2 * precision.arithmetic, precision.storage / 2);
  const double unit = format_of(DType::float64).unit;
  Estimate estimate{Array::zeros(shape), std::vector<double>(numbers.size())};
  for (Index i = 0; i < std::ssize(numbers); ++i) {
    const Number& number = numbers[i];
    const bool slope = result.kind == Result::Kind::derivative;
    estimate.value.values[i] = slope ? number.slope : number.value;
    estimate.bound[i] =
        slope ? number.slope_error * unit : precision.bound(number.value, number.doubt);
    if (std::isfinite(number.value) && precision.part_may_overflow(number.doubt))
      estimate.excuse(i);
  }
  return estimate;
}

}  // namespace distop::reference
