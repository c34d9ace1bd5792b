#include "reference/engine/multilinear.hpp"

#include <algorithm>
#include <random>

#include "reference/engine/selection.hpp"

namespace distop::reference {
namespace {

// Terms solved for one of their three tensors: result += weight * first * second.
struct Product {
  Terms terms;
  std::array<int, 3> roles;  // of the result, the first and the second factor
  const Reader* first;
  const Reader* second;  // may be null

  Index array(int place) const { return terms[0].arrays[roles[place]]; }
};

bool has_weights(Terms terms) {
  const auto weighs = [](const Axis& axis) {
    return std::ranges::any_of(axis.runs, [](const Run& run) { return run.weight != 1; });
  };
  return std::ranges::any_of(terms, [&](const Term& term) {
    return term.weight != 1 || std::ranges::any_of(term.axes, weighs);
  });
}

Boxes whole_boxes(const ReferenceOp& op, const Term& term) {
  return {whole_box(op.outputs()[0].shapes[term.arrays[0]]),
          whole_box(op.inputs()[term.a].shapes[term.arrays[1]]),
          term.b < 0 ? Box{} : whole_box(op.inputs()[term.b].shapes[term.arrays[2]])};
}

// A power of two that brings the factor's elements to at most about 1.
double scale_for(const Factor& factor) {
  return factor.largest == 0 ? 1 : std::ldexp(1.0, -std::max(std::ilogb(factor.largest), -1000));
}

class SumEvaluator final : public Evaluator {
 public:
  SumEvaluator(const ReferenceOp& op, const Multilinear& definition, Query query,
               Resources resources)
      : op_(op),
        definition_(definition),
        query_(std::move(query)),
        resources_(std::move(resources)),
        terms_(definition.terms) {
    if (query_.only_input) terms_ = terms_.subspan(*query_.only_input, 1);
    if (!definition.contracts) resources_.multiplier = nullptr;
    for (auto first = terms_.begin(); first != terms_.end();) {
      const auto last = std::find_if(first, terms_.end(), [&](const Term& term) {
        return term.a != first->a || term.arrays != first->arrays;
      });
      solve({first, last});
      first = last;
    }
    std::ranges::stable_sort(products_, {}, [](const Product& p) { return p.array(0); });
    choose_summing();
    if (definition.selects) selection_.emplace(definition.terms[0], query_, tile_size());
  }

  Index tile_size() const override {
    return is_multiplied() ? resources_.most : resources_.light_tile();
  }

  double cost(const Patch& tile) const override {
    double total = 0;
    for (const Product& product : products_of(tile)) {
      const Boxes whole = whole_boxes(op_, product.terms[0]);
      const std::optional<Boxes> tight = tightened(product.terms, boxes_of(product, tile));
      for (const int role : {product.roles[1], product.roles[2]})
        total += tight ? cost_of_reading((*tight)[role].shape, whole[role].shape) : 0;
    }
    return total;
  }

  Estimate evaluate(const Patch& tile, const Team& team) override {
    Sums sums(tile.box);
    Index piece = 0;
    for (const Product& product : products_of(tile)) {
      for_each_piece_of(product, tile, [&](const Boxes& boxes) {
        const bool is_ours = team.takes(piece);
        ++piece;
        if (!is_ours) return;
        if (selection_) {
          selection_->add(sums, boxes, tile.box);
        } else {
          add_piece(sums, product, boxes, tile.box);
        }
      });
    }
    sums.combine(team);
    Estimate estimate = std::move(sums).finish(summing_);
    if (meets_padding_) estimate.excused.assign(estimate.value.size(), true);
    return estimate;
  }

 private:
  void solve(Terms terms) {
    const Term& term = terms[0];
    const auto include = [&](std::array<int, 3> roles, const Reader& first, const Reader* second) {
      if (first && (second == nullptr || *second))
        products_.push_back({terms, roles, &first, second});
    };
    const int place = query_.only_input ? 0 : term.a;
    const Reader& a = query_.inputs[place];
    const Reader* b = term.b < 0 ? nullptr : &query_.inputs[term.b];
    if (query_.kind == Query::Kind::output) include({0, 1, 2}, a, b);
    if (query_.kind == Query::Kind::derivative) {
      include({0, 1, 2}, query_.directions[place], b);
      if (term.b >= 0) include({0, 1, 2}, a, &query_.directions[term.b]);
    }
    if (query_.kind == Query::Kind::gradient) {
      if (query_.index == term.a) include({1, 0, 2}, query_.output_gradients[0], b);
      if (query_.index == term.b) include({2, 0, 1}, query_.output_gradients[0], &a);
    }
  }

  bool has_two_factors() const { return !products_.empty() && products_[0].second != nullptr; }
  bool is_multiplied() const { return resources_.multiplier != nullptr && has_two_factors(); }

  void choose_summing() {
    Precision& precision = summing_.precision;
    precision = query_.precision;
    if (query_.kind == Query::Kind::derivative)
      precision =
          is_multiplied() ? resources_.multiplier->precision : Precision::of(DType::float64);
    // The multiplier rounds as much as the op does.
    if (is_multiplied()) precision.arithmetic *= 2;
    if (query_.kind == Query::Kind::output) summing_.constant = definition_.constant;
    const bool weighted = definition_.weighted || has_weights(terms_);
    summing_.only_moves = !weighted && !has_two_factors();
    summing_.whole_terms = !weighted;
    summing_.plain_sums = !precision.foreign && !is_multiplied();
    // distop leaves only products to a library, and sums a bias's gradient itself.
    if (!has_two_factors() && !precision.foreign) precision.accumulation = Accumulation::blocked;
    if (precision.foreign) summing_.slack = definition_.weight_error * precision.arithmetic;
    choose_stores(weighted);
    for (const Product& product : products_) {
      meets_padding_ |= definition_.skips_padding && product.second != nullptr &&
                        !(product.first->is_finite() && product.second->is_finite());
    }
  }

  void choose_stores(bool weighted) {
    if (products_.empty()) return;
    const double passes = std::min(definition_.passes[products_[0].roles[0]], most_passes);
    // One part more, for a bias or for a second kernel.
    summing_.parts = summing_.precision.ranks_per_sum + std::max(passes, 1.0);
    summing_.stores_terms = !definition_.contracts && (weighted || has_two_factors());
    summing_.derives_weights = definition_.weight_error > 0;
    const auto has_taps = [](const Axis& axis) { return axis.taps != nullptr; };
    const auto interpolated = std::ranges::count_if(definition_.terms[0].axes, has_taps);
    if (weighted) summing_.weights = std::max(static_cast<double>(interpolated), 1.0);
  }

  std::span<const Product> products_of(const Patch& tile) const {
    const auto found = std::ranges::equal_range(products_, tile.array, {},
                                                [](const Product& p) { return p.array(0); });
    return {found.begin(), found.end()};
  }

  Boxes boxes_of(const Product& product, const Patch& tile) const {
    Boxes boxes = whole_boxes(op_, product.terms[0]);
    boxes[product.roles[0]] = tile.box;
    return boxes;
  }

  void for_each_piece_of(const Product& product, const Patch& tile,
                         const std::function<void(const Boxes&)>& visit) const {
    const Boxes boxes = boxes_of(product, tile);
    const Index most =
        is_multiplied() ? 3 * std::max(volume(tile.box.shape), tile_size() / 4) : 6 * tile_size();
    const Dims factors{product.roles[1], product.roles[2]};
    if (!definition_.selects)
      return for_each_piece(product.terms, boxes, factors, factors, most, visit);
    // A window is searched whole, also where it reaches beyond the tile.
    if (std::optional<Boxes> windows = tightened(product.terms, boxes)) {
      (*windows)[1] = whole_boxes(op_, product.terms[0])[1];
      for_each_piece(product.terms, *windows, {0}, {0, 1}, most, visit);
    }
  }

  const Factor* second_of(const Product& product) const {
    return product.second == nullptr ? nullptr : &second_;
  }

  void add_piece(Sums& sums, const Product& product, const Boxes& boxes, const Box& tile) {
    first_.read(*product.first, {product.array(1), boxes[product.roles[1]]});
    if (product.second != nullptr)
      second_.read(*product.second, {product.array(2), boxes[product.roles[2]]});
    sums.expect(first_, second_of(product), product.second != nullptr || !has_two_factors());
    // A multiplier would also multiply an infinity by the zeros around the piece.
    if (is_multiplied() && product.second != nullptr && first_.finite && second_.finite) {
      const double unit = 1 / scale_for(first_) / scale_for(second_);
      if (std::isnormal(unit)) return add_multiplied(sums, product, boxes, unit);
    }
    add_by_loops(sums, product, boxes, boxes[product.roles[0]], tile);
  }

  // The terms of the `wanted` elements, from factors that fill their `boxes`.
  void add_by_loops(Sums& sums, const Product& product, Boxes boxes, const Box& wanted,
                    const Box& tile) const {
    Boxes frames = boxes;
    boxes[product.roles[0]] = wanted;
    frames[product.roles[0]] = tile;
    const Factor* second = second_of(product);
    for (const Term& term : meeting(product.terms, boxes)) {
      for_each_run(term, boxes, frames,
                   [&](const Run& run) { sums.add(run, product.roles, first_, second); });
    }
  }

  void add_multiplied(Sums& sums, const Product& product, const Boxes& boxes, double unit) {
    const auto [result, p, q] = product.roles;
    Multiplication piece{product.terms[0], definition_.convolution, boxes, result, {}, {}};
    piece.factors[p] = first_.values.data();
    piece.scales[p] = scale_for(first_);
    piece.factors[q] = second_.values.data();
    piece.scales[q] = scale_for(second_);
    totals_.resize(volume(boxes[result].shape));
    squares_.resize(totals_.size());
    resources_.multiplier->multiply(piece, totals_.data(), squares_.data());
    sums.add(boxes[result], totals_.data(), squares_.data(),
             most_per_element(product.terms, boxes, result), unit);
    if (query_.kind != Query::Kind::derivative) check_spots(product, boxes, unit);
  }

  // A result gets at least 64 spots, and each piece its share of them.
  void check_spots(const Product& product, const Boxes& boxes, double unit) const {
    const Box& box = boxes[product.roles[0]];
    const double share = count_triples(product.terms, boxes) / op_.products();
    std::mt19937_64 random(dot(box.start, box.shape) + dot(boxes[1].start, boxes[1].shape));
    for (auto spots = static_cast<int>(std::ceil(64 * share)); spots > 0; --spots) {
      Box element;
      for (int d = 0; d < box.shape.size(); ++d) {
        // Faults gather at the ends, so half of the picks go there.
        const Index end = random() % 2 == 0 ? 0 : box.shape[d] - 1;
        const Index i = random() % 2 == 0 ? end : static_cast<Index>(random() % box.shape[d]);
        element.push_back({box.start[d] + i, box.start[d] + i + 1});
      }
      Sums exact(element);
      exact.expect(first_, &second_, true);
      add_by_loops(exact, product, boxes, element, element);
      const Estimate want = std::move(exact).finish({resources_.multiplier->precision});
      double got = 0;
      copy_shared(box, totals_.data(), element, &got);
      resources_.multiplier->report({.index = element.start,
                                     .got = got * unit,
                                     .want = want.value.values[0],
                                     .bound = want.bound[0]});
    }
  }

  const ReferenceOp& op_;
  const Multilinear& definition_;
  Query query_;
  Resources resources_;
  Terms terms_;
  std::vector<Product> products_;  // by the result's array
  Summing summing_;
  bool meets_padding_ = false;
  std::optional<Selection> selection_;
  Factor first_;
  Factor second_;
  std::vector<double> totals_;  // these two from the multiplier
  std::vector<double> squares_;
};

class MultilinearOp final : public ReferenceOp {
 public:
  MultilinearOp(const Problem& problem, Multilinear definition)
      : ReferenceOp(problem, {definition.y}), definition_(std::move(definition)) {
    for (const Term& term : definition_.terms) {
      DISTOP_ASSERT(!definition_.contracts || term.weight == 1, "a multiplier takes no weights");
      if (definition_.contracts && term.b >= 0)
        products_ += count_triples({&term, 1}, whole_boxes(*this, term));
    }
  }

  std::unique_ptr<Evaluator> evaluator(Query query, const Resources& resources) const override {
    return std::make_unique<SumEvaluator>(*this, definition_, std::move(query), resources);
  }

  std::optional<std::vector<int>> cofactors(int input) const override {
    if (definition_.selects) return std::nullopt;
    for (const Term& term : definition_.terms) {
      if (term.b >= 0 && (term.a == input || term.b == input))
        return std::vector{term.a == input ? term.b : term.a};
    }
    return std::vector<int>();
  }
  std::optional<Box> place_of(int input) const override {
    constexpr std::size_t few = 16;
    if (!definition_.side_by_side || inputs().size() <= few) return std::nullopt;
    const Term& term = definition_.terms[input];
    const std::optional<Boxes> boxes = tightened({&term, 1}, whole_boxes(*this, term));
    return boxes ? (*boxes)[0] : whole_box(Dims::filled(outputs()[0].shapes[0].size(), 0));
  }
  bool has_offset() const override { return definition_.constant != 0; }
  bool has_jumps() const override { return definition_.selects; }
  double products() const override { return products_; }

 private:
  Multilinear definition_;
  double products_ = 0;
};

}  // namespace

std::unique_ptr<Evaluator> evaluator_of_terms(const ReferenceOp& op, const Multilinear& definition,
                                              Query query, const Resources& resources) {
  return std::make_unique<SumEvaluator>(op, definition, std::move(query), resources);
}

std::unique_ptr<ReferenceOp> make_reference(const Problem& problem, Multilinear definition) {
  return std::make_unique<MultilinearOp>(problem, std::move(definition));
}

}  // namespace distop::reference
