#include "check/backend/references.hpp"
#include "check/backend/undivided.hpp"
#include "check/expected/step_reference.hpp"
#include "data/generator.hpp"
#include "plan/op_info.hpp"

namespace distop {
namespace {

using reference::Estimate;
using reference::Precision;
using reference::Query;

// One pass of the kernels. Disturbing every operand by a small random fraction moves a sum by that
// fraction of the norm of its terms, which is what its rounding depends on.
struct Probe {
  Arrays operands;
  Arrays results;
  Arrays norms;  // by result
  reference::DataPattern pattern = reference::DataPattern::regular;
};

Probe probe(Arrays operands, const std::function<Arrays(const Arrays&)>& run) {
  constexpr int trials = 4;
  constexpr double fraction = 0x1p-30;
  Probe found{.operands = std::move(operands), .results = {}, .norms = {}};
  found.results = run(found.operands);
  for (const Array& result : found.results) found.norms.push_back(Array::zeros(result.shape));
  for (int trial = 0; trial < trials; ++trial) {
    Arrays disturbed = found.operands;
    for (std::size_t i = 0; i < disturbed.size(); ++i) {
      std::vector<double>& values = disturbed[i].values;
      std::vector<double> noise(values.size());
      FillGenerator({}, DType::float64, trial, std::to_string(i))
          .make(0, std::ssize(noise), noise.data());
      for (std::size_t j = 0; j < noise.size(); ++j) values[j] *= 1 + fraction * noise[j];
    }
    const Arrays moved = run(disturbed);
    for (std::size_t r = 0; r < moved.size(); ++r) {
      for (Index j = 0; j < moved[r].size(); ++j) {
        const double response =
            std::abs(moved[r].values[j] - found.results[r].values[j]) / fraction;
        if (std::isfinite(response)) found.norms[r].values[j] += response / trials;
      }
    }
  }
  for (const Array& operand : found.operands) {
    reference::PatternSampler sampler;
    sampler.add(operand.values);
    found.pattern = std::max(found.pattern, sampler.pattern());
  }
  return found;
}

class PluginOp final : public reference::ReferenceOp {
 public:
  PluginOp(const Plan& plan, const Step& step, Backend& backend)
      : ReferenceOp(problem_of(plan, step), forms_of_outputs(plan, step)),
        kernels_(plan, step, backend, DType::float64) {
    OpRequest request{step.request->params, {}};
    for (const Use& use : step.inputs)
      request.inputs.push_back({"", "", plan.tensors[use.tensor].shape});
    for (const Index extent : step.request->op->describe(request).loops)
      points_ *= static_cast<double>(extent);
  }

  std::unique_ptr<reference::Evaluator> evaluator(
      Query query, const reference::Resources& /*resources*/) const override {
    Arrays operands = read_operands(*this, query);
    if (query.kind == Query::Kind::derivative) {
      return reference::evaluator_of(
          derivative(operands, read_wholes(query.directions, inputs()), query.index));
    }
    const Direction pass =
        query.kind == Query::Kind::output ? Direction::forward : Direction::backward;
    return reference::evaluator_of(
        estimate(probed(pass, std::move(operands)), query.index, query.precision));
  }

 private:
  // A pass gives all its results at once, and they are asked for one by one.
  const Probe& probed(Direction pass, Arrays operands) const {
    std::optional<Probe>& latest = probes_[static_cast<int>(pass)];
    if (!latest || latest->operands != operands) {
      latest = probe(std::move(operands), [&](const Arrays& all) {
        return pass == Direction::forward ? kernels_.forward(all) : kernels_.backward(all);
      });
    }
    return *latest;
  }

  // A few trials can miss by chance, so the tensor's mean norm is added to each element's.
  Estimate estimate(const Probe& found, int index, const Precision& precision) const {
    const std::vector<double>& norms = found.norms[index].values;
    Estimate result{found.results[index], std::vector<double>(norms.size())};
    const auto size = static_cast<double>(norms.size());
    const double terms = 8 + points_ / size;
    double mean = 0;
    for (const double norm : norms) mean += norm / size;
    const bool is_finite = std::ranges::all_of(found.operands, all_finite, &Array::values);
    for (std::size_t j = 0; j < norms.size(); ++j) {
      const double value = result.value.values[j];
      // The plugin would agree with its own NaN.
      if (std::isnan(value) && is_finite) {
        result.bound[j] = reference::nothing_is_right;
        continue;
      }
      const reference::ErrorBound error =
          reference::error_of_sum(value, norms[j] + mean, terms, found.pattern);
      result.bound[j] = precision.bound(value, error);
      if (std::isfinite(value) && precision.part_may_overflow(error))
        result.excuse(static_cast<Index>(j));
    }
    return result;
  }

  // The difference between two step sizes bounds the truncation, and shows a kink.
  Estimate derivative(const Arrays& inputs, const Arrays& directions, int output) const {
    constexpr double step = 0x1p-20;
    const auto output_at = [&](double distance) {
      Arrays moved = inputs;
      for (std::size_t i = 0; i < moved.size(); ++i) {
        for (Index j = 0; j < moved[i].size(); ++j)
          moved[i].values[j] += distance * directions[i].values[j];
      }
      return std::move(kernels_.forward(moved)[output].values);
    };
    const std::vector<double> far_below = output_at(-2 * step);
    const std::vector<double> below = output_at(-step);
    const std::vector<double> above = output_at(step);
    const std::vector<double> far_above = output_at(2 * step);
    Estimate result =
        estimate(probed(Direction::forward, inputs), output, Precision::of(DType::float64));
    for (Index j = 0; j < result.value.size(); ++j) {
      const double slope = (above[j] - below[j]) / (2 * step);
      const double coarse_slope = (far_above[j] - far_below[j]) / (4 * step);
      const double bend = std::abs(above[j] - 2 * result.value.values[j] + below[j]) / step;
      result.value.values[j] = slope;
      result.bound[j] = result.bound[j] / step + std::abs(coarse_slope - slope) + bend;
    }
    return result;
  }

  Undivided kernels_;
  double points_ = 1;                                   // of its loops
  mutable std::array<std::optional<Probe>, 2> probes_;  // the latest of each pass
};

}  // namespace

std::unique_ptr<reference::ReferenceOp> plugin_reference(const Plan& plan, const Step& step,
                                                         Backend& backend) {
  return std::make_unique<PluginOp>(plan, step, backend);
}

}  // namespace distop
