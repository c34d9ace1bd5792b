#include "reference/ops/families.hpp"
#include "reference/ops/rows.hpp"
#include "reference/ops/shapes.hpp"

namespace distop::reference {
namespace {

// PyTorch's CPU kernel adds the tokens' losses and weights in the dtype, in a cascade of short
// sums. That errs about as much as this many passes may.
constexpr double cascade_passes = 4;

// What a mean divides by: the right thing, or a common mistake.
enum class Denominator { weight_of_targets, tokens, targets };

// As PyTorch writes it: (1 - e) times the target's term, and e / V times the sum of all classes'.
// The inputs are x, the target, perhaps the weights, and each element's class.
struct CrossEntropy {
  static constexpr int target = 1;
  static constexpr int weight = 2;

  bool is_weighted;
  double ignored;
  double smoothing;

  static Mask is_target(const Inputs& inputs) {
    const NumberRow& classes = inputs.back();
    return mask_of(classes.size(),
                   [&](Index i) { return classes.value(i) == inputs[target].value(i); });
  }

  static Number at_target(const NumberRow& values, const Inputs& inputs, Row& row) {
    const NumberRow only = choose(is_target(inputs), values, -HUGE_VAL);
    Number picked = row.extreme(only, 1).value(1);
    // A masked target ties with all the others, and has shared its slope with them.
    if (picked.value == -HUGE_VAL) picked.slope *= row.length();
    picked.varies_in_row = true;
    return picked;
  }

  NumberRow forward(const Inputs& inputs, Row& row) const {
    const NumberRow& x = inputs[0];
    const Number normalizer = normalizer_of(x, largest_of(x, row), row);
    Number loss = normalizer - at_target(x, inputs, row);
    if (is_weighted) loss = loss * at_target(inputs[weight], inputs, row);
    if (smoothing > 0) {
      NumberRow surprises = normalizer - x;
      if (is_weighted) {
        const Mask is_left_out =
            mask_of(x.size(), [&](Index i) { return inputs[weight].value(i) == 0; });
        surprises = choose(is_left_out, 0, surprises * inputs[weight]);
      }
      const Number all = row.sum(surprises);
      const Number spread = all * smoothing / row.length();
      loss = smoothing == 1 ? spread : (1 - smoothing) * loss + spread;
    }
    // No class's share is negative.
    loss.rounding.spread = std::abs(loss.value);
    return Numbers{inputs[target][0].value == ignored ? Number(0) : loss};
  }

  NumberRow backward(const Inputs& inputs, const NumberRow& dy, Row& row) const {
    const NumberRow& x = inputs[0];
    const double largest = largest_of(x, row);
    const NumberRow shares = weights_of(x, normalizer_of(x, largest, row), row);
    const bool is_ignored = inputs[target][0].value == ignored;
    const Number own = is_ignored ? Number(0) : dy[0] / row.divisor();
    const Number of_target = is_weighted ? at_target(inputs[weight], inputs, row) : Number(1);
    Number hit = is_weighted && !is_ignored ? own * of_target : own;
    Number total = hit;
    Number spread;
    if (smoothing > 0) {
      hit = (1 - smoothing) * hit;
      spread = own * smoothing / row.length();
      total = hit + spread * (is_weighted ? row.sum(inputs[weight]) : Number(row.length()));
    }
    const auto wanted = [&] {
      if (smoothing == 0 || !is_weighted) return choose(is_target(inputs), spread + hit, spread);
      const NumberRow of_all = spread * inputs[weight];
      return choose(is_target(inputs), of_all + hit, of_all);
    };
    NumberRow dx = shares * total - wanted();
    // Autograd through x - max(x) gives the maximum the sum of dx, which is all rounding.
    dx.amend_if_foreign([&](Index i, Number& own_dx) {
      if (x.value(i) == largest) add_roundings(own_dx, std::abs(total.value));
    });
    return dx;
  }

  Number denominator(const Query& query, const std::vector<Dims>& shapes, Denominator kind) const {
    const Source source(query);
    const Array targets = source.values(target, whole_box(shapes[target]));
    const bool weighs = is_weighted && kind == Denominator::weight_of_targets;
    const Array weights = weighs ? source.values(weight, whole_box(shapes[weight])) : Array();
    RunningSum sum;
    double count = 0;
    for (const double t : targets.values) {
      if (t == ignored && kind != Denominator::tokens) continue;
      count += 1;
      if (t >= 0 && t < static_cast<double>(weights.size()))
        sum.add({weights.values[static_cast<Index>(t)]});
    }
    // Even a count may be stored in the dtype.
    if (!weighs) return count + Number(0);
    Number total = sum.total(Computing::precision().ranks_per_statistic, cascade_passes);
    total.rounding.spread = 0;
    // PyTorch divides the targets' own terms by themselves, which makes 0 / 0.
    return total.value == 0 ? Number(NAN) : total;
  }
};

RowFormula cross_entropy(const Problem& problem, Denominator kind) {
  const Params& params = problem.params;
  const CrossEntropy loss{.is_weighted = problem.inputs.size() == 3,
                          .ignored = params["ignore_index"].real(),
                          .smoothing = params["label_smoothing"].real()};
  const RowFormula::Tensor x = RowFormula::like(problem.inputs[0]);
  const int axis = from_front(params["axis"].integer(), x.dims.size());
  const RowFormula::Tensor tokens{.dims = joined(x.dims.slice(0, axis), x.dims.from(axis + 1))};
  const RowFormula::Tensor total{
      .dims = {}, .summed = true, .is_by_row = true, .passes = cascade_passes};
  const std::string& reduction = params["reduction"].word;
  RowFormula formula{
      .within = Dims{axis},
      .inputs = {x, tokens},
      .outputs = {reduction == "none" ? tokens : total},
      .forward = [loss](int, const Inputs& inputs, Row& row) { return loss.forward(inputs, row); },
      .backward = [loss](int, const Inputs& inputs, const Inputs& dy,
                         Row& row) { return loss.backward(inputs, dy[0], row); },
      .needs_indices = true};
  if (loss.is_weighted) formula.inputs.push_back({.dims = {axis}});
  if (reduction == "mean")
    formula.divisor = [=, shapes = problem.inputs](const Query& query) {
      return loss.denominator(query, shapes, kind);
    };
  return formula;
}

}  // namespace

Family cross_entropy_ops() {
  const auto over = [](Denominator kind) {
    return define("cross_entropy",
                  [=](const Problem& problem) { return cross_entropy(problem, kind); });
  };
  return {over(Denominator::weight_of_targets)
              .mistaken_for(over(Denominator::targets),
                            "It is what a mean over the number of targets gives. Divide by the sum "
                            "of their weights.")
              .mistaken_for(over(Denominator::tokens),
                            "It is what a mean over all tokens gives. Those whose target is "
                            "ignore_index do not count.")};
}

}  // namespace distop::reference
