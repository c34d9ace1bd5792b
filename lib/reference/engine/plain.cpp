#include "reference/engine/plain.hpp"

#include "reference/engine/formula_estimate.hpp"

namespace distop::reference {
namespace {

Numbers numbers_of(const Array& values) {
  return tabulate(std::ssize(values.values), [&](Index i) {
    Number number(values.values[i]);
    number.varies_in_row = true;
    return number;
  });
}

class PlainEvaluator final : public Evaluator {
 public:
  PlainEvaluator(const Plain& definition, const Dims& shape, Query query,
                 const Resources& resources)
      : definition_(definition),
        shape_(shape),
        query_(std::move(query)),
        source_(query_),
        precision_(precision_of_formulas(query_)) {
    Index row = definition.reads_whole_inputs ? resources.most : 1;
    for (const Index d : definition.within) row *= shape[d];
    tile_size_ = std::clamp(row, std::min(resources.light_tile(), resources.most), resources.most);
  }

  Index tile_size() const override { return tile_size_; }
  double cost(const Patch& tile) const override {
    Dims read = tile.box.shape;
    for (const Index d : definition_.within) read[d] = shape_[d];
    return 8 * cost_of_reading(read, shape_);
  }

  Estimate evaluate(const Patch& tile, const Team& team) override {
    // Only a team's first member is asked for the result.
    if (team.place > 0) return {};
    const Computing scope(precision_);
    const Numbers numbers = query_.kind == Query::Kind::gradient
                                ? definition_.backward(query_.index, tile.box, source_)
                                : definition_.forward(tile.box, source_);
    DISTOP_ASSERT(std::ssize(numbers) == volume(tile.box.shape), "a tile has the wrong size");
    Estimate estimate = estimate_of(query_, tile.box.shape, numbers);
    const auto is_exact = [](const Number& x) {
      return x.rounding.error == 0 && x.slope_error == 0;
    };
    if (std::ranges::all_of(numbers, is_exact)) return {std::move(estimate.value), {}};
    return estimate;
  }

 private:
  const Plain& definition_;
  Dims shape_;  // of the result
  Query query_;
  Source source_;
  Precision precision_;
  Index tile_size_ = 1;
};

class PlainOp final : public ReferenceOp {
 public:
  PlainOp(const Problem& problem, Plain definition)
      : ReferenceOp(problem, {{{definition.y}}}), definition_(std::move(definition)) {}

  std::unique_ptr<Evaluator> evaluator(Query query, const Resources& resources) const override {
    const Dims shape = form_of(query).shapes[0];
    return std::make_unique<PlainEvaluator>(definition_, shape, std::move(query), resources);
  }
  std::optional<std::vector<int>> cofactors(int input) const override {
    if (!definition_.cofactors.contains(input)) return std::nullopt;
    return definition_.cofactors.at(input);
  }

 private:
  Plain definition_;
};

}  // namespace

Array Source::read(const Reader& reader, const Box& box) {
  Array array = Array::zeros(box.shape);
  if (reader && array.size() > 0) reader.read({0, box}, array.values.data());
  return array;
}

Numbers Source::numbers(int input, const Box& box) const {
  Numbers numbers = numbers_of(values(input, box));
  if (!has_direction(input)) return numbers;
  const Array slopes = direction(input, box);
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i].slope = slopes.values[i];
  return numbers;
}

Numbers Source::dy_numbers(const Box& box) const { return numbers_of(dy(box)); }

std::unique_ptr<ReferenceOp> make_reference(const Problem& problem, Plain definition) {
  return std::make_unique<PlainOp>(problem, std::move(definition));
}

}  // namespace distop::reference
