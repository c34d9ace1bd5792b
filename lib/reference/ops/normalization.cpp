#include <numeric>

#include "reference/ops/families.hpp"
#include "reference/ops/rows.hpp"
#include "reference/ops/shapes.hpp"

namespace distop::reference {
namespace {

NumberRow softmax_of(const NumberRow& x, double largest, Row& row) {
  return weights_of(x, normalizer_of(x, largest, row), row);
}

// y (dy - sum of y dy), as other programs may arrange it.
NumberRow softmax_gradient(const NumberRow& x, const NumberRow& dy, Row& row) {
  const double largest = largest_of(x, row);
  const NumberRow y = softmax_of(x, largest, row);
  const NumberRow terms = y * dy;
  Number dot = row.sum(terms);
  double residue = 0;
  if (Computing::precision().foreign) {
    const auto norm_of = [&](const NumberRow& a) { return std::sqrt(row.sum(a * a).value); };
    // Flash attention takes the sum from its stored output, whose terms have the size of the row's
    // usual dy, however small the ones that count here are.
    const double usual = norm_of(dy) / std::sqrt(row.length());
    add_roundings(dot, usual * norm_of(y));
    // Autograd through x - max(x) gives the maximum the sum of dx, which is all rounding.
    residue = std::hypot(norm_of(terms), dot.value);
    // Autograd through exp(x) / sum divides the terms by that sum again, and float16 may lose them.
    const Precision& precision = Computing::precision();
    const double coarsest = precision.least_normal / largest_of(y, row) * std::sqrt(row.length());
    if (precision.stores_intermediates())
      add_roundings(dot, std::min(coarsest, residue / precision.storage));
  }
  NumberRow dx = y * (dy - dot);
  // An infinite dy gives a NaN where it meets a y that float32 has lost.
  if (std::isinf(dot.value)) dx.amend([](Index, Number& own) { own.may_overflow = true; });
  dx.amend_if_foreign([&](Index i, Number& own) {
    if (x.value(i) == largest) add_roundings(own, residue);
  });
  return dx;
}

RowFormula softmax(const Problem& problem) {
  const RowFormula::Tensor x = RowFormula::like(problem.inputs[0]);
  const auto forward = [](int, const Inputs& inputs, Row& row) {
    return softmax_of(inputs[0], largest_of(inputs[0], row), row);
  };
  const auto backward = [](int, const Inputs& inputs, const Inputs& dy, Row& row) {
    return softmax_gradient(inputs[0], dy[0], row);
  };
  const Dims within{from_front(problem.params["axis"].integer(), x.dims.size())};
  return {
      .within = within, .inputs = {x}, .outputs = {x}, .forward = forward, .backward = backward};
}

// The mean of the squares of `centered`, which is x less `mean`.
Number variance_of(const NumberRow& centered, const Number& mean, Row& row) {
  const Precision& precision = Computing::precision();
  NumberRow deviations = centered;
  if (precision.stores_intermediates()) {
    // A mean that is off by d adds only d^2. But ranks may merge variances about means of their
    // own.
    deviations.amend([&](Index, Number& deviation) {
      deviation.stored.own += Stores::one(std::abs(mean.value));
      deviation.stored.shared = {};
      deviation.lean = 0;
    });
  }
  Number variance = row.sum(deviations * deviations) / row.length();
  const double shift = precision.storage * mean.stored.shared.within(2);
  if (shift > 0) variance.stored.shared += Stores::one(shift * shift / precision.storage);
  // mean(x^2) - mean(x)^2 rounds at the size of mean^2. That is sound while it leaves float32 some
  // digits, and a fault for data that lies farther from zero.
  if (precision.foreign) {
    constexpr double most_deviations_from_zero = 64;
    const double square =
        std::min(std::pow(mean.value, 2), std::pow(most_deviations_from_zero, 2) * variance.value);
    variance.rounding.error += (2 + std::min(std::sqrt(row.length()), 128.0) / 2) * square;
  }
  return variance;
}

// Common mistakes in the divisor, beside the right one.
enum class Divisor { right, unbiased, eps_outside, no_eps };

// The inputs are x, then w and b if `affine`, then the mean and the variance if `frozen`.
struct Normalization {
  static constexpr int w = 1;
  static constexpr int b = 2;
  static constexpr int running_mean = 1;  // these two among the outputs
  static constexpr int running_variance = 2;

  bool affine;
  bool frozen = false;
  bool is_centered = true;  // if not, it has neither a mean nor b
  double eps;
  double momentum = 0;
  Divisor divisor;

  struct Normalized {
    Number mean;
    Number variance;
    Number deviation;
    NumberRow values;
  };

  Number deviation_of(const Number& variance, double n) const {
    switch (divisor) {
      case Divisor::right: return sqrt(variance + eps);
      case Divisor::unbiased: return sqrt(variance * n / (n - 1) + eps);
      case Divisor::no_eps: return sqrt(variance);
      case Divisor::eps_outside: return sqrt(variance) + eps;
    }
    DISTOP_UNREACHABLE();
  }

  Normalized normalize(const Inputs& inputs, Row& row) const {
    const NumberRow& x = inputs[0];
    if (frozen && x.size() == 0) return {};
    Normalized made;
    if (is_centered)
      made.mean = frozen ? inputs[inputs.size() - 2][0].value : row.sum(x) / row.length();
    if (row.is_swept()) return {};
    made.values = is_centered ? x - made.mean : x;
    made.variance = frozen ? inputs.back()[0].value : variance_of(made.values, made.mean, row);
    if (row.is_swept()) return {};
    made.deviation = deviation_of(made.variance, row.length());
    const double shift = std::abs(made.mean.value) / made.deviation.value;
    // Kernels also write this as x * scale - mean * scale, which rounds each of the two.
    made.values = made.values / made.deviation;
    made.values.add_error(2 * shift);
    made.values.amend_if_foreign([&](Index, Number& scaled) {
      scaled.stored.own += Stores::one(shift);
      scaled.stored.shared += Stores::one(shift);
    });
    return made;
  }

  NumberRow forward(int output, const Inputs& inputs, Row& row) const {
    Normalized made = normalize(inputs, row);
    const double n = row.length();
    if (output == running_mean) return Numbers{momentum * made.mean};
    if (output == running_variance)
      return Numbers{Number(1) - momentum + momentum * made.variance * n / (n - 1)};
    if (!affine || row.is_swept()) return std::move(made.values);
    if (!is_centered) return made.values * inputs[w];
    return made.values * inputs[w] + inputs[b];
  }

  NumberRow backward(int input, const Inputs& inputs, const NumberRow& dy, Row& row) const {
    if (input == b) return dy;
    const Normalized made = normalize(inputs, row);
    if (row.is_swept()) return {};
    if (input == w) return dy * made.values;
    const NumberRow g = affine ? dy * inputs[w] : dy;
    if (frozen) return g / made.deviation;
    const Number shift = is_centered ? row.sum(g) / row.length() : Number(0);
    Number slope = row.sum(g * made.values) / row.length();
    if (row.is_swept()) return {};
    if (divisor != Divisor::right) {
      // The derivative of the deviation's square by the variance, which is otherwise 1.
      const Number deviation = deviation_of({made.variance.value, 1}, row.length());
      slope = slope * (2 * deviation.value * deviation.slope);
    }
    return (g - shift - made.values * slope) / made.deviation;
  }
};

// A row spans the dimensions `within`, and all inputs but x lie along `weights`.
RowFormula normalized(const Problem& problem, const Normalization& norm, const Dims& within,
                      const Dims& weights) {
  const auto forward = [norm](int output, const Inputs& inputs, Row& row) {
    return norm.forward(output, inputs, row);
  };
  const auto backward = [norm](int input, const Inputs& inputs, const Inputs& dy, Row& row) {
    return norm.backward(input, inputs, dy[0], row);
  };
  const RowFormula::Tensor x = RowFormula::like(problem.inputs[0]);
  RowFormula formula{
      .within = within, .inputs = {x}, .outputs = {x}, .forward = forward, .backward = backward};
  formula.inputs.resize(problem.inputs.size(), {.dims = weights, .summed = true});
  return formula;
}

RowFormula over_last_dims(const Problem& problem, Divisor divisor, bool is_centered) {
  const Params& params = problem.params;
  const Dims all = RowFormula::like(problem.inputs[0]).dims;
  const Dims last = all.from(from_front(params["begin_norm_axis"].integer(), all.size()));
  const Normalization norm{.affine = params["affine"].flag(),
                           .is_centered = is_centered,
                           .eps = params["eps"].real(),
                           .divisor = divisor};
  RowFormula formula = normalized(problem, norm, last, last);
  // PyTorch's CPU kernel adds to the weights' gradients row by row, in the dtype.
  for (RowFormula::Tensor& input : formula.inputs) input.passes = HUGE_VAL;
  return formula;
}

RowFormula layer_norm(const Problem& problem, Divisor divisor) {
  return over_last_dims(problem, divisor, /*is_centered=*/true);
}

RowFormula rms_norm(const Problem& problem, Divisor divisor) {
  return over_last_dims(problem, divisor, /*is_centered=*/false);
}

// Each sample by itself, over the dimensions from 2 on.
RowFormula per_sample(const Problem& problem, Divisor divisor, const Dims& weights) {
  const Normalization norm{.affine = problem.params["affine"].flag(),
                           .eps = problem.params["eps"].real(),
                           .divisor = divisor};
  return normalized(problem, norm, RowFormula::like(problem.inputs[0]).dims.from(2), weights);
}

RowFormula instance_norm(const Problem& problem, Divisor divisor) {
  RowFormula formula = per_sample(problem, divisor, {1});
  // PyTorch stores the weights' gradients sample by sample, and then adds them.
  for (RowFormula::Tensor& input : formula.inputs)
    input.passes = static_cast<double>(problem.inputs[0][0]);
  return formula;
}

Grouped group_norm(const Problem& problem, Divisor divisor) {
  // A diagnosis asks for one rank's channels too, which the groups may not divide.
  const Index groups = std::gcd(problem.params["groups"].integer(), problem.inputs[0][1]);
  return {
      .groups = groups, .channel_dims = {1, 0, 0}, .write = [divisor](const Problem& in_groups) {
        return per_sample(in_groups, divisor, {1, 2});
      }};
}

RowFormula batch_norm(const Problem& problem, Divisor divisor) {
  const Params& params = problem.params;
  const Dims channels{1};
  const Dims others = joined({0}, RowFormula::like(problem.inputs[0]).dims.from(2));
  const Normalization norm{.affine = params["affine"].flag(),
                           .frozen = !params["training"].flag(),
                           .eps = params["eps"].real(),
                           .momentum = params.has("momentum") ? params["momentum"].real() : 0,
                           .divisor = divisor};
  RowFormula formula = normalized(problem, norm, others, channels);
  if (params.has("momentum") && !norm.frozen)
    formula.outputs.resize(3, {.dims = channels, .has_gradient = false});
  return formula;
}

template <typename Written>
Definition define_norm(const std::string& name, Written (*write)(const Problem&, Divisor)) {
  const auto with = [write](Divisor divisor) {
    return [=](const Problem& problem) { return write(problem, divisor); };
  };
  return define(name, with(Divisor::right))
      .mistaken_for(define(name, with(Divisor::unbiased)),
                    "It is what an unbiased variance gives. Divide by n, not by n - 1.")
      .mistaken_for(define(name, with(Divisor::eps_outside)),
                    "It is what sqrt(variance) + eps gives. eps belongs under the root.")
      .mistaken_for(define(name, with(Divisor::no_eps)), "It is what leaving out eps gives.");
}

}  // namespace

Family normalization_ops() {
  return {define("softmax", softmax),
          define_norm("layer_norm", layer_norm),
          define_norm("batch_norm", batch_norm),
          define_norm("rms_norm", rms_norm),
          define_norm("group_norm", group_norm),
          define_norm("instance_norm", instance_norm)};
}

}  // namespace distop::reference
