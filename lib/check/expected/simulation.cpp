#include "check/expected/simulation.hpp"

namespace distop {
namespace {

using reference::Estimate;

// Independent roundings are made this much larger than they are, so that a few runs also meet the
// rare ones.
constexpr double magnification = 2;

bool is_read_later(const Plan& plan, const Result& result) {
  const Tensor& tensor = plan.tensors[result.tensor];
  return result.is_gradient() ? tensor.role != Tensor::Role::input : !tensor.readings.empty();
}

class Rounder {
 public:
  Rounder(int run, DType dtype)
      : pair_(run / 2), direction_(run % 2 == 0 ? 1 : -1), format_(format_of(dtype)) {}

  Array moved(Estimate estimate, const std::string& name) const {
    const Index size = estimate.value.size();
    std::vector<double> draws(std::max<Index>(size, 1024));
    FillGenerator({}, DType::float32, pair_, name).make(0, std::ssize(draws), draws.data());
    const double scaling = scaling_of(name);
    for (Index i = 0; i < size; ++i) {
      double& value = estimate.value.values[i];
      if (estimate.is_excused(i) || std::abs(value) > format_.largest) {
        // A fused program may not have overflowed where another does.
        if (direction_ > 0) value = estimate.is_excused(i) ? NAN : value * HUGE_VAL;
        continue;
      }
      if (!std::isfinite(value) || estimate.bound_at(i) == 0) continue;
      const reference::Noise noise = estimate.noise_at(i);
      const double store =
          value == 0 ? 0 : std::max(format_.unit * std::abs(value), format_.smallest / 2);
      const double alike = noise.alike + store / 2;
      // Equal values often round alike, and every other pair of runs has them do so.
      const std::size_t pick = pair_ % 2 == 0 ? i : std::hash<double>()(value) % draws.size();
      const double deviation = magnification * std::hypot(noise.random, store / 2) + 0.4 * alike;
      value += direction_ * (deviation * draws[pick] + scaling * std::copysign(alike, value));
    }
    return std::move(estimate.value);
  }

 private:
  // The share of its bound that the error takes which all elements have alike. Over the pairs it
  // takes evenly spaced sizes, so that a few runs tell its effect exactly.
  double scaling_of(const std::string& name) const {
    constexpr int pairs = simulated_runs / 2;
    const std::uint64_t hash = stable_hash(name);
    const auto place = static_cast<double>((hash + pair_) % pairs + 1);
    const bool is_negative = stable_hash(std::to_string(pair_) + name) / 256 % 2 == 1;
    return (is_negative ? -0.7 : 0.7) * place / pairs;
  }

  int pair_;
  double direction_;
  FloatFormat format_;
};

// What the subject holds, with how far the value that it went on with may be from that: it may have
// added the summands in its own way, or kept digits that it did not write.
Estimate as_shown(const BlockReader& held, const Estimate& want) {
  const BlockMap& map = held.map();
  Estimate shown{Array::zeros(map.whole_shape()), {}};
  for (Index array = 0; array < map.arrays(); ++array) {
    const reference::Patch all{array, map.box_of(array)};
    assemble(map, all, held.read_with_bounds(all), shown);
  }
  for (Index i = 0; i < std::ssize(shown.bound); ++i) {
    shown.noise.push_back({.random = shown.bound[i] / 8, .alike = shown.bound[i] / 2});
    shown.bound[i] += want.bound_at(i);
  }
  return shown;
}

}  // namespace

WholeTensors simulated_results(Subject& subject, Backend& backend, const JudgeOptions& options,
                               std::optional<int> run) {
  const Plan& plan = subject.plan();
  CaseReference reference(subject, backend, options);
  Operands& operands = reference.operands();
  const auto go_on_with = [&](ValueId value, const std::string& name, DType dtype,
                              Estimate estimate) {
    operands.assume(value, run ? Rounder(*run, dtype).moved(std::move(estimate), name)
                               : std::move(estimate.value));
  };
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.role != Tensor::Role::input || !rounds_when_combined(tensor)) continue;
    go_on_with(tensor.value, tensor.name, tensor.dtype,
               as_shown(operands.blocks(tensor, tensor.value), {}));
  }
  WholeTensors shown;
  for (const Result& result : results_of(plan)) {
    Estimate want = reference.expected_whole(result);
    const DType dtype = limits_of(plan, result).digits;
    if (!subject.shows(result.value)) {
      go_on_with(result.value, result.name, dtype, std::move(want));
      continue;
    }
    if (is_read_later(plan, result))
      go_on_with(result.value, result.name, dtype, as_shown(reference.blocks_of(result), want));
    shown[result.value] = std::move(want.value);
  }
  return shown;
}

}  // namespace distop
