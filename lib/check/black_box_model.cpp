#include "check/fill.hpp"
#include "check/undivided.hpp"
#include "ops/registry.hpp"

namespace distop {
namespace {

using reference::Arrays;
using reference::Estimate;
using reference::Precision;

// Arrays that are made on the way, and the pointers that a Model takes.
struct Changed {
  std::vector<Array> arrays;
  Arrays pointers;

  template <typename Change>
  Changed(const Arrays& originals, Change change) : arrays(originals.size()), pointers(originals) {
    for (std::size_t i = 0; i < originals.size(); ++i) {
      if (originals[i] == nullptr) continue;
      change(i, arrays[i] = *originals[i]);
      pointers[i] = &arrays[i];
    }
  }
};

class BlackBoxModel final : public reference::Model {
 public:
  BlackBoxModel(const Plan& plan, int step, Backend& backend)
      : kernels_(plan, plan.steps[step], backend, DType::float64) {
    const Step& planned = plan.steps[step];
    OpRequest request{planned.request->params, {}};
    for (const Use& use : planned.inputs)
      request.inputs.push_back({"", "", plan.tensors[use.tensor].shape});
    for (const Index extent : planned.request->op->describe(request).loops) {
      points_ *= static_cast<double>(extent);
    }
  }

  std::vector<Estimate> forward(const Arrays& inputs,
                                const std::vector<Precision>& precisions) const override {
    return estimate(inputs, {precisions.begin(), precisions.end()},
                    [&](const Arrays& all) { return kernels_.forward(all); });
  }

  std::vector<Estimate> backward(
      const Arrays& inputs, const Arrays& gradients,
      const std::vector<std::optional<Precision>>& precisions) const override {
    Arrays both = inputs;
    both.insert(both.end(), gradients.begin(), gradients.end());
    return estimate(both, precisions, [&](const Arrays& all) {
      const auto middle = all.begin() + std::ssize(inputs);
      return kernels_.backward({all.begin(), middle}, {middle, all.end()});
    });
  }

  // The difference between two step sizes bounds the truncation, and shows a kink.
  std::vector<Estimate> derivative(const Arrays& inputs, const Arrays& directions) const override {
    constexpr double step = 0x1p-20;
    const auto at = [&](double distance) {
      return kernels_.forward(Changed(inputs, [&](std::size_t i, Array& input) {
                                for (Index j = 0; directions[i] != nullptr && j < input.size();
                                     ++j) {
                                  input.values[j] += distance * directions[i]->values[j];
                                }
                              }).pointers);
    };
    const std::array samples{at(-2 * step), at(-step), at(step), at(2 * step)};
    std::vector<Estimate> results =
        forward(inputs, std::vector(samples[0].size(), Precision::of(DType::float64)));
    for (std::size_t o = 0; o < results.size(); ++o) {
      for (Index j = 0; j < results[o].value.size(); ++j) {
        const auto f = [&](int sample) { return samples[sample][o].values[j]; };
        const double slope = (f(2) - f(1)) / (2 * step);
        const double bend = std::abs(f(2) - 2 * results[o].value.values[j] + f(1)) / step;
        results[o].value.values[j] = slope;
        results[o].bound[j] =
            results[o].bound[j] / step + std::abs((f(3) - f(0)) / (4 * step) - slope) + bend;
      }
    }
    return results;
  }

 private:
  // Disturbing every input by a small random fraction moves a sum by that fraction of the norm of
  // its terms, which is what its rounding depends on.
  template <typename Run>
  std::vector<Estimate> estimate(const Arrays& operands,
                                 const std::vector<std::optional<Precision>>& precisions,
                                 Run run) const {
    constexpr int trials = 4;
    constexpr double fraction = 0x1p-30;
    std::vector<Estimate> results;
    for (Array& array : run(operands))
      results.push_back({array, std::vector<double>(array.size())});
    for (int trial = 0; trial < trials; ++trial) {
      const std::vector<Array> moved = run(Changed(operands, [&](std::size_t i, Array& operand) {
                                             Array noise = operand;
                                             Source({}, DType::float64, trial, std::to_string(i))
                                                 .make(0, noise.size(), noise.values.data());
                                             for (Index j = 0; j < noise.size(); ++j)
                                               operand.values[j] *= 1 + fraction * noise.values[j];
                                           }).pointers);
      for (std::size_t r = 0; r < results.size(); ++r) {
        for (Index j = 0; j < moved[r].size(); ++j) {
          const double response =
              std::abs(moved[r].values[j] - results[r].value.values[j]) / fraction;
          if (std::isfinite(response)) results[r].bound[j] += response / trials;
        }
      }
    }
    reference::Texture texture = reference::Texture::regular;
    for (const Array* operand : operands) {
      reference::Grain grain;
      if (operand != nullptr) grain.add(operand->values);
      texture = std::max(texture, grain.texture());
    }
    for (std::size_t r = 0; r < results.size(); ++r) {
      if (const auto& precision = precisions[r]) finish(results[r], *precision, texture);
    }
    return results;
  }

  // A few trials can miss by chance, so the tensor's mean response is added to each element's.
  void finish(Estimate& result, const Precision& precision, reference::Texture texture) const {
    const auto size = static_cast<double>(result.value.size());
    double mean = 0;
    for (const double response : result.bound) mean += response / size;
    for (Index j = 0; j < result.value.size(); ++j) {
      const double value = result.value.values[j];
      result.bound[j] = precision.bound(
          value,
          reference::doubt_of_sum(value, result.bound[j] + mean, 8 + points_ / size, texture));
    }
  }

  Undivided kernels_;
  double points_ = 1;
};

}  // namespace

std::unique_ptr<reference::Model> black_box_model(const Plan& plan, int step, Backend& backend) {
  return std::make_unique<BlackBoxModel>(plan, step, backend);
}

}  // namespace distop
