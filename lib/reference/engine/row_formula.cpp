#include "reference/engine/row_formula.hpp"

#include <algorithm>

#include "reference/engine/formula_estimate.hpp"
#include "reference/engine/terms.hpp"

namespace distop::reference {
namespace {

using Tensor = RowFormula::Tensor;

constexpr Index longest_piece = 4096;  // of a row, so that a formula's steps stay in the cache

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

// `box`, cut to length 1 along `dims`.
Box collapsed(Box box, const Dims& dims) {
  for (int d = 0; d < box.shape.size(); ++d) {
    if (dims.contains(d)) box.shape[d] = 1;
  }
  return box;
}

// `box`, cut to length 1 along all other dimensions.
Box only_along(Box box, const Dims& dims) {
  for (int d = 0; d < box.shape.size(); ++d) {
    if (!dims.contains(d)) box.shape[d] = 1;
  }
  return box;
}

// An operand within a piece of x.
class Operand {
 public:
  Operand(const Tensor& tensor, const Box& piece, const Dims& within, const Reader& values,
          const Reader& slopes)
      : varies_in_row_(
            std::ranges::any_of(within, [&](Index d) { return tensor.dims.contains(d); })) {
    const Box box = box_of(tensor, piece);
    strides_ = strides_of(tensor, box, piece.shape.size());
    row_ = Places::of(only_along(piece, within).shape, strides_);
    values_.resize(volume(box.shape));
    if (values) values.read({0, box}, values_.data());
    if (!slopes) return;
    slopes_.resize(values_.size());
    slopes.read({0, box}, slopes_.data());
  }

  NumberRow row_at(const Dims& first) const {
    const Index start = dot(first, strides_);
    return NumberRow::exact(values_.data() + start,
                            slopes_.empty() ? nullptr : slopes_.data() + start, row_,
                            varies_in_row_);
  }

 private:
  bool varies_in_row_;
  Dims strides_;
  Places row_;
  std::vector<double> values_;
  std::vector<double> slopes_;
};

class RowEvaluator final : public Evaluator {
 public:
  RowEvaluator(const RowFormula& definition, const Dims& x, Query query, const Resources& resources)
      : definition_(definition),
        space_(whole_box(x)),
        query_(std::move(query)),
        precision_(precision_of_formulas(query_)),
        tensor_((is_gradient() ? definition.inputs : definition.outputs)[query_.index]),
        within_(definition.within.value_or(RowFormula::like(x).dims)),
        length_(volume(only_along(space_, within_).shape)),
        whole_rows_(definition.within && length_ <= 8 * resources.light_tile()),
        tile_size_(std::max(resources.light_tile(), whole_rows_ ? length_ : 0)) {
    const Computing scope(precision_);
    if (definition.divisor) divisor_ = definition.divisor(query_);
    if (definition.within && !whole_rows_) sweep(resources.everyone);
  }

  Index tile_size() const override { return tile_size_; }
  double cost(const Patch& tile) const override {
    // A formula costs far more for each element than reading it does.
    const Dims shape = space_of(tile.box).shape;
    return 64 * static_cast<double>(volume(shape)) + cost_of_reading(shape, space_.shape);
  }

  Estimate evaluate(const Patch& tile, const Team& team) override {
    const Computing scope(precision_);
    if (tensor_.summed) return estimate_of(query_, tile.box.shape, sums_in(tile.box, team));
    const NumberRow own = elements_in(tile.box, team);
    if (!team.pool) return estimate_of(query_, tile.box.shape, own);
    // One member has made each element, and the others hold zero.
    Numbers numbers = own.numbers();
    team.combine(std::span(numbers), [](Number& mine, const Number& other) {
      const bool is_made = other.value != 0 || other.slope != 0 || other.slope_error != 0 ||
                           other.rounding.error != 0 || other.rounding.spread != 0;
      if (is_made) mine = other;
    });
    return estimate_of(query_, tile.box.shape, numbers);
  }

 private:
  NumberRow elements_in(const Box& tile, const Team& team) {
    std::optional<NumberRow> elements;
    for_each_piece(space_of(tile), team, [&](const Box& piece) {
      NumberRow values = run(piece, /*gathers=*/false);
      if (box_of(tensor_, piece) == tile) {
        elements = std::move(values);
        return;
      }
      if (!elements) elements = NumberRow::zeros(volume(tile.shape));
      Places places{.starts = {0}};
      for_each_shared_run(box_of(tensor_, piece), tile, [&](Index from, Index to, Index count) {
        places.length = count;
        elements->scatter(to, places, values, from);
      });
    });
    return elements ? std::move(*elements) : NumberRow::zeros(volume(tile.shape));
  }

  Numbers sums_in(const Box& tile, const Team& team) {
    std::vector<RunningSum> totals(volume(tile.shape));
    for_each_piece(space_of(tile), team, [&](const Box& piece) {
      add_up(run(piece, /*gathers=*/false), is_per_row() ? collapsed(piece, within_) : piece,
             totals, tile);
    });
    team.combine(std::span(totals),
                 [](RunningSum& own, const RunningSum& other) { own.merge(other); });
    return tabulate(std::ssize(totals), [&](Index i) {
      const Number sum = totals[i].total(precision_.ranks_per_sum, tensor_.passes);
      return definition_.divisor && !is_gradient() ? sum / divisor_ : sum;
    });
  }

  bool is_gradient() const { return query_.kind == Query::Kind::gradient; }
  bool is_per_row() const {
    if (tensor_.summed) return tensor_.is_by_row;
    return !within_.empty() && !tensor_.dims.contains(within_[0]);
  }

  Operand indices_in(const Box& piece) const {
    const Dims steps = row_major_strides(box_of({within_}, space_).shape);
    const auto read = [&](const Patch& patch, double* values) {
      for_each_index(patch.box.shape, [&](const Dims& place) {
        *values++ = static_cast<double>(dot(patch.box.start, steps) + dot(place, steps));
      });
    };
    return {{within_}, piece, within_, Reader{read, nullptr}, Reader{}};
  }

  // The box of x that a tile of the result is computed from.
  Box space_of(const Box& tile) const {
    // Once the statistics are known, any part of a row gives the row's value.
    Box space = is_per_row() && !whole_rows_ ? collapsed(space_, within_) : space_;
    for (int d = 0; d < tile.shape.size(); ++d) {
      const Index along = tensor_.dims[d];
      if (along == none || (whole_rows_ && within_.contains(along))) continue;
      space.set_range(along, tile.range(d));
    }
    return space;
  }

  template <typename Visit>
  void for_each_piece(const Box& space, const Team& team, Visit visit) const {
    const Tiles pieces = whole_rows_ ? Tiles::slabs(collapsed(space, within_),
                                                    tile_size_ / std::max<Index>(length_, 1))
                                     : Tiles::slabs(space, std::min(tile_size_, longest_piece));
    for (Index n = team.place; n < pieces.size(); n += team.size) {
      Box piece = pieces[n];
      if (whole_rows_) {
        for (const Index d : within_) piece.shape[d] = space.shape[d];
      }
      visit(piece);
    }
  }

  // The formula's values on a piece: in the shape of x if they are still to be summed, or else in
  // that of the result.
  NumberRow run(const Box& piece, bool gathers) {
    std::vector<Operand> operands;
    operands.reserve(definition_.inputs.size() + 1);
    for (std::size_t i = 0; i < definition_.inputs.size(); ++i) {
      operands.emplace_back(definition_.inputs[i], piece, within_, query_.inputs[i],
                            query_.directions.empty() ? Reader{} : query_.directions[i]);
    }
    if (definition_.needs_indices) operands.push_back(indices_in(piece));
    std::vector<std::optional<Operand>> gradients(query_.output_gradients.size());
    for (std::size_t o = 0; o < gradients.size(); ++o) {
      const Tensor& output = definition_.outputs.at(o);
      const Reader& reader = query_.output_gradients[o];
      DISTOP_ASSERT(output.has_gradient || !reader,
                    "an output has a gradient that its reference ignores");
      if (output.has_gradient) gradients[o].emplace(output, piece, within_, reader, Reader{});
    }
    const Dims shape = is_per_row() ? collapsed(piece, within_).shape : piece.shape;
    const Dims strides = row_major_strides(shape);
    const Places places = Places::of(only_along(whole_box(shape), within_).shape, strides);
    const bool is_one_row = places.size() == volume(shape);
    NumberRow values = NumberRow::zeros(gathers || is_one_row ? 0 : volume(shape));
    Inputs inputs(operands.size());
    Inputs dy(gradients.size());
    for_each_index(collapsed(piece, within_).shape, [&](const Dims& first) {
      for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = operands[i].row_at(first);
      for (std::size_t o = 0; o < dy.size(); ++o) {
        if (gradients[o]) dy[o] = gradients[o]->row_at(first);
      }
      Row row(static_cast<double>(length_), divisor_, statistics_of(piece, first), gathers);
      NumberRow made = is_gradient() ? definition_.backward(query_.index, inputs, dy, row)
                                     : definition_.forward(query_.index, inputs, row);
      asked_ = row.asked();
      if (gathers) return;
      DISTOP_ASSERT(made.size() >= places.size(), "a formula gives too few values for its row");
      if (!is_one_row) return values.scatter(dot(first, strides), places, made);
      values = made.size() == places.size() ? std::move(made) : made.gathered(0, places);
    });
    return values;
  }

  void add_up(const NumberRow& terms, const Box& piece, std::vector<RunningSum>& totals,
              const Box& tile) const {
    const Dims strides = row_major_strides(piece.shape);
    const Places firsts = Places::of(only_along(piece, tensor_.dims).shape, strides);
    const Places of_one = Places::of(collapsed(piece, tensor_.dims).shape, strides);
    for_each_shared_run(box_of(tensor_, piece), tile, [&](Index from, Index to, Index count) {
      if (of_one.size() == terms.size()) return totals[to].add_row(terms);
      for (Index j = 0; j < count; ++j)
        totals[to + j].add_row(terms.gathered(firsts[from + j], of_one));
    });
  }

  std::span<Row::Statistic> statistics_of(const Box& piece, Dims first) {
    if (statistics_.empty()) return {};
    for (int d = 0; d < first.size(); ++d) first[d] += within_.contains(d) ? 0 : piece.start[d];
    return statistics_[ravel(first, collapsed(space_, within_).shape)];
  }

  // See Row. Rows that are too long to hold are few, so everyone can keep the statistics of all.
  void sweep(const Team& everyone) {
    if (volume(space_.shape) == 0) return;
    // One element tells how many statistics the formula asks for.
    run(only_along(space_, {}), /*gathers=*/false);
    statistics_.resize(volume(collapsed(space_, within_).shape));
    std::vector<Row::Statistic> latest(statistics_.size());
    for (std::size_t left = asked_; left > 0; --left) {
      for (std::vector<Row::Statistic>& row : statistics_) row.emplace_back();
      for_each_piece(space_, everyone, [&](const Box& piece) { run(piece, /*gathers=*/true); });
      for (std::size_t r = 0; r < latest.size(); ++r) latest[r] = statistics_[r].back();
      everyone.combine(std::span(latest), [](Row::Statistic& own, const Row::Statistic& other) {
        own.sum.merge(other.sum);
        own.extreme.merge(other.extreme);
      });
      for (std::size_t r = 0; r < latest.size(); ++r) statistics_[r].back() = latest[r];
    }
  }

  const RowFormula& definition_;
  Box space_;
  Query query_;
  Precision precision_;
  const Tensor& tensor_;
  Dims within_;
  Index length_;  // of a row
  bool whole_rows_;
  Index tile_size_;
  std::vector<std::vector<Row::Statistic>> statistics_;  // by row, if rows are not whole
  std::size_t asked_ = 0;
  Number divisor_ = 1;
};

std::vector<Form> outputs_of(const RowFormula& definition, const Dims& x) {
  std::vector<Form> forms;
  forms.reserve(definition.outputs.size());
  for (const Tensor& output : definition.outputs)
    forms.push_back({{box_of(output, whole_box(x)).shape}});
  return forms;
}

class RowOp final : public ReferenceOp {
 public:
  RowOp(const Problem& problem, RowFormula definition)
      : ReferenceOp(problem, outputs_of(definition, definition.space.value_or(problem.inputs[0]))),
        space_(definition.space.value_or(problem.inputs[0])),
        definition_(std::move(definition)) {}

  std::unique_ptr<Evaluator> evaluator(Query query, const Resources& resources) const override {
    return std::make_unique<RowEvaluator>(definition_, space_, std::move(query), resources);
  }
  bool has_jumps() const override { return definition_.has_jumps; }

 private:
  Dims space_;
  RowFormula definition_;
};

}  // namespace

template <typename Add>
Row::Statistic Row::next(Add add) {
  const std::size_t place = asked_;
  ++asked_;
  if (place >= known_.size()) {
    Statistic of_piece;
    add(of_piece);
    return of_piece;
  }
  if (gathers_ && place + 1 == known_.size()) add(known_[place]);
  return known_[place];
}

Number Row::sum(const NumberRow& terms) {
  const Statistic whole = next([&](Statistic& statistic) { statistic.sum.add_row(terms); });
  Number sum = whole.sum.total(Computing::precision().ranks_per_statistic);
  sum.rounding.spread = 0;
  return sum;
}

Extreme Row::extreme(const NumberRow& row, double sign) {
  return next([&](Statistic& statistic) { statistic.extreme.add_row(row, sign); }).extreme;
}

RowFormula::Tensor RowFormula::like(const Dims& x) {
  Tensor tensor;
  for (int d = 0; d < x.size(); ++d) tensor.dims.push_back(d);
  return tensor;
}

std::unique_ptr<ReferenceOp> make_reference(const Problem& problem, RowFormula definition) {
  return std::make_unique<RowOp>(problem, std::move(definition));
}

}  // namespace distop::reference
