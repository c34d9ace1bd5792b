#include "check/expected/calibration.hpp"

#include <numeric>

#include "data/generator.hpp"

// An element's *reach* is what one rounding can do to it. It adds up:
//
// - its *response*: how far it moves, in float64, when all inputs and incoming gradients are
//   disturbed. For a sum that is a rounding of its terms' norm, however they cancel. At a kink it
//   is the whole jump;
// - the reference's *own error* in the case's dtype, which shows what is lost between its steps;
// - a rounding of the element itself, and the root mean square of all that over the tensor, since a
//   few samples can miss by chance.
//
// Terms may cancel whatever the inputs are: in a saturated softmax, dx = y (dy - <y, dy>) is tiny,
// and so is its response. The same function on tamer data shows how large its terms are.
//
// The bound is a number of reaches, which grows with the longest sum and with the condition number.
namespace distop {
namespace {

using reference::Estimate;
using Runs = std::vector<std::optional<SampleResults>>;

// In roundings. It is more than a right program moves a value, so the samples meet any kink that
// such a program can.
constexpr double disturbance = 4;
constexpr int disturbed_samples = 8;
constexpr int narrow_samples = 3;  // of those, run in the case's dtype too

double largest_of(const Array& array) {
  double largest = 0;
  for (const double value : array.values)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return largest;
}

// Masks such as -1e9 lie far above all else, and say nothing of how exact that is.
double largest_but_masks(const Array& array) {
  constexpr double least_mask = 1000;
  constexpr double gap = 256;
  std::vector<double> sizes;
  for (const double value : array.values) {
    if (value != 0 && std::isfinite(value)) sizes.push_back(std::abs(value));
  }
  std::ranges::sort(sizes);
  for (Index i = std::ssize(sizes) - 1; i > 0 && sizes[i] >= least_mask; --i) {
    // A few small values below a gap are only the tail of the rest.
    if (sizes[i] > gap * sizes[i - 1] && 8 * i > std::ssize(sizes)) return sizes[i - 1];
  }
  return sizes.empty() ? 0 : sizes.back();
}

// -inf beside finite values, in both precisions, is a mask and no overflow.
bool is_finite_but_masks(const Array& wide, const Array& narrow) {
  Index masked = 0;
  for (Index i = 0; i < wide.size(); ++i) {
    if (wide.values[i] == -HUGE_VAL && narrow.values[i] == -HUGE_VAL) {
      ++masked;
    } else if (!std::isfinite(wide.values[i]) || !std::isfinite(narrow.values[i])) {
      return false;
    }
  }
  return masked == 0 || masked < wide.size();
}

// Whole numbers may be labels or masks, which code compares exactly.
bool is_continuous(const Array& array) {
  return std::ranges::any_of(array.values, [](double x) { return x != std::floor(x); });
}

// What the samples show of one result.
struct Measured {
  Array value;
  DType dtype;
  std::vector<double> response;
  std::vector<double> own_error;
  double scale = 0;  // its largest element
  double terms = 0;  // how large the terms may be that have cancelled in it
  bool is_zero = false;

  double most(const std::vector<double>& sizes) const {
    double largest = 0;
    for (Index i = 0; i < value.size(); ++i) {
      if (std::abs(value.values[i]) <= scale) largest = std::max(largest, sizes[i]);
    }
    return largest;
  }
};

void include_distance(const Array& a, const Array& b, double factor, std::vector<double>& most) {
  for (Index i = 0; i < a.size(); ++i) {
    const double distance = factor * std::abs(a.values[i] - b.values[i]);
    if (std::isfinite(distance)) most[i] = std::max(most[i], distance);
  }
}

class Calibrator {
 public:
  Calibrator(const Plan& plan, const Arithmetic& arithmetic, const Sample& given, bool is_hard,
             const RunSamples& run)
      : plan_(plan),
        step_(plan.steps[0]),
        given_(given),
        is_hard_(is_hard),
        run_(run),
        unit_(std::max(format_of(step_.dtype).unit,
                       arithmetic.tf32 && step_.dtype == DType::float32 ? 0x1p-10 : 0)) {}

  Calibration calibrate() && {
    const Runs runs = run_(samples());
    if (!runs[1]) return {{}, "the reference raised"};
    if (!runs[0]) return {{}, "the reference raised on float64 inputs"};
    for (std::size_t r = 0; r < runs[0]->size(); ++r) {
      if (!is_finite_but_masks((*runs[0])[r], (*runs[1])[r]))
        return {{}, "the reference is not finite"};
    }
    for (std::size_t r = 0; r < runs[0]->size(); ++r) measured_.push_back(measure(runs, r));
    for (std::size_t r = 0; r < measured_.size(); ++r) find_terms(r, runs.back());

    double condition = 1;
    for (const Measured& result : measured_) {
      if (is_integer(result.dtype) || result.is_zero) continue;
      const double size = std::max(result.scale, result.terms);
      if (result.most(result.own_error) > size / 8)
        return {{}, "the reference has lost its digits, or is random"};
      condition = std::max(condition, result.most(result.response) / (unit_ * size));
    }
    if (is_hard_ && is_16_bit(step_.dtype)) allow_for_stored_outputs();
    const double exponent_error = error_of_large_exponents();
    Calibration calibration;
    for (const Measured& result : measured_)
      calibration.results.push_back(estimate(result, condition, exponent_error));
    return calibration;
  }

 private:
  const Tensor& input(std::size_t i) const { return plan_.tensors[step_.inputs[i].tensor]; }
  const Tensor& output(std::size_t i) const { return plan_.tensors[step_.outputs[i].tensor]; }
  std::size_t outputs() const { return step_.outputs.size(); }

  // Samples come in pairs that move every element in opposite ways.
  void disturb(Array& array, DType dtype, const std::string& name, int sample) const {
    if (!is_continuous(array)) return;
    std::vector<double> noise(array.size());
    FillGenerator({FillKind::uniform}, DType::float64, sample / 2, "disturbed " + name)
        .make(0, array.size(), noise.data());
    const double most = (sample % 2 == 0 ? 1 : -1) * disturbance * unit_;
    for (Index i = 0; i < array.size(); ++i)
      array.values[i] *= 1 + most * (noise[i] < 0.5 ? noise[i] - 1 : noise[i]);
    round_to(dtype, array.values.data(), array.size());
  }

  Sample disturbed(Sample sample, int n) const {
    for (std::size_t i = 0; i < sample.inputs.size(); ++i)
      disturb(sample.inputs[i], input(i).dtype, input(i).name, n);
    for (std::size_t i = 0; i < outputs(); ++i)
      disturb(sample.incoming[i], output(i).dtype, output(i).name, n);
    return sample;
  }

  // The data, wide and narrow; the disturbed samples; some of them narrow; and the data rolled.
  std::vector<Sample> samples() const {
    std::vector<Sample> all{given_, given_};
    all[1].is_wide = false;
    for (int n = 0; n < disturbed_samples; ++n) all.push_back(disturbed(given_, n));
    for (int n = 0; n < narrow_samples; ++n)
      all.emplace_back(Sample(all[2 + 2 * n])).is_wide = false;
    Sample& rolled = all.emplace_back(given_);
    for (Array& array : rolled.inputs) {
      if (is_continuous(array)) std::ranges::rotate(array.values, array.values.begin() + 1);
    }
    return all;
  }

  Measured measure(const Runs& runs, std::size_t r) const {
    const Array& value = (*runs[0])[r];
    Measured result{.value = value,
                    .dtype = r < outputs() ? output(r).dtype : input(r - outputs()).dtype,
                    .response = std::vector<double>(value.size()),
                    .own_error = std::vector<double>(value.size()),
                    .scale = largest_but_masks(value)};
    include_distance(value, (*runs[1])[r], 1, result.own_error);
    for (int n = 0; n < disturbed_samples; ++n) {
      const std::optional<SampleResults>& wide = runs[2 + n];
      if (!wide) continue;
      include_distance(value, (*wide)[r], 1 / disturbance, result.response);
      if (n % 2 == 1 || n / 2 >= narrow_samples) continue;
      if (const auto& narrow = runs[2 + disturbed_samples + n / 2])
        include_distance((*wide)[r], (*narrow)[r], 1, result.own_error);
    }
    return result;
  }

  static double largest_in(const std::vector<Array>& arrays) {
    double largest = 0;
    for (const Array& array : arrays) largest = std::max(largest, largest_but_masks(array));
    return largest;
  }

  double size_of_outputs() const {
    double size = 0;
    for (std::size_t i = 0; i < outputs(); ++i) {
      if (!is_integer(measured_[i].dtype))
        size = std::max({size, measured_[i].scale, measured_[i].terms});
    }
    return size;
  }

  // The terms of a gradient where its input is closer to zero, and so saturates nothing. If they
  // cancel there too, as for keys and values far from zero, its noise shows them.
  double terms_on_tamer_data(std::size_t i) const {
    std::vector<Sample> samples;
    for (const double factor : {0x1p-4, 0x1p-12}) {
      Sample tamer = given_;
      for (double& value : tamer.inputs[i].values) value *= factor;
      samples.push_back(tamer);
      tamer.is_wide = false;
      samples.push_back(disturbed(tamer, 0));
    }
    const Runs runs = run_(samples);
    double terms = 0;
    for (std::size_t n = 0; n < runs.size(); n += 2) {
      if (!runs[n]) continue;
      const Array& gradient = (*runs[n])[outputs() + i];
      std::vector<double> noise(gradient.size());
      if (runs[n + 1]) include_distance(gradient, (*runs[n + 1])[outputs() + i], 1, noise);
      for (const double each : noise) terms = std::max(terms, 2 * each / (disturbance * unit_));
      terms = std::max(terms, largest_of(gradient));
    }
    return terms;
  }

  // Other data may make a result larger for reasons of its own, as near a pole. So each estimate is
  // capped by what the sizes of this data allow.
  void find_terms(std::size_t r, const std::optional<SampleResults>& rolled) {
    Measured& result = measured_[r];
    if (is_integer(result.dtype)) return;
    const double inputs = largest_in(given_.inputs);
    const double incoming = largest_in(given_.incoming);
    const double noise =
        disturbance * std::max(result.most(result.response), result.most(result.own_error));
    double natural = std::max(inputs, 1.0);
    if (r >= outputs()) natural *= std::max(incoming, 1.0) * std::max(size_of_outputs(), 1.0);
    // It is zero but for rounding, and so has no scale of its own.
    result.is_zero = result.scale <= std::min(noise, 0x1p-20 * natural);
    if (result.is_zero) {
      result.terms = natural;
      return;
    }
    double elsewhere = rolled ? largest_but_masks((*rolled)[r]) : 0;
    double cap = inputs;
    if (r >= outputs()) {
      // Its terms are about dy y / l, where it changes by its own size within a distance l.
      const double relative_response = result.most(result.response) / (unit_ * result.scale);
      cap = incoming * size_of_outputs() * relative_response /
            largest_of(given_.inputs[r - outputs()]);
      if (cap > 8 * result.scale)
        elsewhere = std::max(elsewhere, terms_on_tamer_data(r - outputs()));
    }
    result.terms = std::min(elsewhere, cap);
  }

  // Fused attention takes dq from the stored y, with terms dy y k that cancel only if y is exact.
  // No sample shows that. It matters for 16 bits on hard data, and other cases see more there.
  void allow_for_stored_outputs() {
    const double product = largest_in(given_.incoming) * size_of_outputs();
    for (std::size_t i = 0; i < given_.inputs.size(); ++i) {
      double& terms = measured_[outputs() + i].terms;
      for (std::size_t other = 0; other < given_.inputs.size(); ++other) {
        if (other != i && !is_integer(input(other).dtype))
          terms = std::max(terms, product * largest_but_masks(given_.inputs[other]));
      }
    }
  }

  // About how many terms the longest sum in a result has.
  double terms_per_element(const Measured& result) const {
    Index terms = 1;
    for (const Tensor& tensor : plan_.tensors) {
      const Dims& shape = tensor.layout->shape;
      terms = std::max(terms, volume(shape) / std::max<Index>(result.value.size(), 1));
      for (const Index length : shape) terms = std::max(terms, length);
    }
    return static_cast<double>(terms);
  }

  // Sums are formed in at least float32, in any order, and parts of them may be stored in 16 bits
  // on every rank. The condition number counts again, as it does in a variance that is taken in one
  // pass.
  double reaches_for(const Measured& result, double condition, double unit) const {
    const double arithmetic = format_of(accumulator_of(step_.dtype)).unit;
    const double additions = 32 + 4 * std::sqrt(terms_per_element(result)) + 2 * condition;
    const double stores = disturbance + std::sqrt(static_cast<double>(plan_.world_size)) / 2;
    return stores + additions * arithmetic / unit;
  }

  // exp(s - logsumexp(s)) is off by a rounding of s, even where it is saturated and so responds to
  // nothing. In attention s sums products of two inputs, and a ring rounds it at every merge. This
  // is that error relative to a result: 1e-5 on the default fill, and always below 1%.
  double error_of_large_exponents() const {
    std::vector<double> sizes{1, 1};
    for (std::size_t i = 0; i < given_.inputs.size(); ++i) {
      if (!is_integer(input(i).dtype)) sizes.push_back(largest_but_masks(given_.inputs[i]));
    }
    std::ranges::sort(sizes, std::greater());
    return std::min(16 * sizes[0] * sizes[1], 0x1p17) * format_of(accumulator_of(step_.dtype)).unit;
  }

  Estimate estimate(const Measured& result, double condition, double exponent_error) const {
    Estimate want{result.value, std::vector<double>(result.value.size())};
    if (is_integer(result.dtype)) {
      // An index that a rounding can change may be any.
      for (Index i = 0; i < want.value.size(); ++i)
        want.bound[i] = result.response[i] + result.own_error[i] > 0 ? HUGE_VAL : 0;
      return want;
    }
    const double unit = std::max(unit_, format_of(result.dtype).unit);
    long double squares = 0;
    Index count = 0;
    for (Index i = 0; i < want.value.size(); ++i) {
      const double size = std::abs(want.value.values[i]);
      if (std::isinf(size)) continue;
      want.bound[i] = std::hypot(result.response[i], result.own_error[i], unit * size);
      if (size > result.scale || want.bound[i] == 0) continue;
      squares += static_cast<long double>(want.bound[i]) * want.bound[i];
      ++count;
    }
    const auto usual = static_cast<double>(std::sqrt(squares / std::max<Index>(count, 1)));
    const double reaches = reaches_for(result, condition, unit);
    const double of_terms =
        result.terms * (result.is_zero ? std::sqrt(unit) : std::min(reaches / 2, 16.0) * unit);
    const double of_exponents = std::max(result.scale, result.terms) * exponent_error;
    const reference::Precision precision =
        reference::Precision::of(result.dtype, 1, plan_.world_size);
    for (Index i = 0; i < want.value.size(); ++i) {
      const double reach = want.bound[i] + usual;
      want.bound[i] = std::max({reaches * reach, of_terms, of_exponents}) + precision.floor;
      // A rank's part of a sum may be larger than the sum.
      if (reach / unit > precision.largest) want.excuse(i);
    }
    return want;
  }

  const Plan& plan_;
  const Step& step_;
  const Sample& given_;
  bool is_hard_;
  const RunSamples& run_;
  double unit_;
  std::vector<Measured> measured_;
};

}  // namespace

Calibration calibrate(const Plan& plan, const Arithmetic& arithmetic, const Sample& given,
                      bool is_hard, const RunSamples& run) {
  return Calibrator(plan, arithmetic, given, is_hard, run).calibrate();
}

}  // namespace distop
