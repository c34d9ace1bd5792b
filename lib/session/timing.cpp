#include "session/timing.hpp"

#include <map>

#include "kernels/compute.hpp"

namespace distop {
namespace {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

template <typename Action>
double best_seconds(Backend& backend, Action action) {
  double best = HUGE_VAL;
  for (int trial = 0; trial < 4; ++trial) {
    const double start = now_in_seconds();
    action();
    backend.synchronize();
    best = std::min(best, now_in_seconds() - start);
  }
  return best;
}

// The matrices grow until a product lasts long enough to show the backend's peak.
double measure_flops(Backend& backend) {
  constexpr Index largest = 4096;
  constexpr double long_enough = 0.005;
  for (Index n = 256;; n *= 2) {
    const Scratch factors(backend, DType::float32, {3, n, n});
    fill(backend, factors.view, 1);
    const auto matrix = [&](Index i, int missing) {
      return factors.view.without_dim(0, i).with_dim(missing);
    };
    const double seconds =
        best_seconds(backend, [&] { contract(backend, matrix(0, 2), matrix(1, 0), matrix(2, 1)); });
    if (seconds >= long_enough || n == largest)
      return 2 * std::pow(static_cast<double>(n), 3) / seconds;
  }
}

double measure_bytes(Backend& backend) {
  const Scratch halves(backend, DType::float32, {2, 1 << 24});
  fill(backend, halves.view, 1);
  const View from = halves.view.without_dim(0, 0);
  return 2 * static_cast<double>(from.bytes()) /
         best_seconds(backend, [&] { copy(backend, from, halves.view.without_dim(0, 1)); });
}

std::vector<StageTime> trace_plain_step(Executor& executor) {
  return trace_step(executor, [&] {
    executor.run(Direction::forward);
    executor.run(Direction::backward);
  });
}

std::vector<StageCost> stage_costs(Executor& executor, Index repeats) {
  using Key = std::pair<Direction, Index>;
  std::map<Key, std::array<std::vector<double>, 2>> samples;
  for (Index repeat = 0; repeat < repeats; ++repeat) {
    std::map<Key, std::array<double, 2>> slowest;
    for (const StageTime& time : trace_plain_step(executor)) {
      const double waiting = time.wait_stop - time.wait_start;
      auto& costs = slowest[{time.direction, time.stage}];
      costs = {std::max(costs[0], time.stop - time.start - waiting), std::max(costs[1], waiting)};
    }
    for (const auto& [key, costs] : slowest) {
      for (const int i : {0, 1}) samples[key][i].push_back(costs[i]);
    }
  }
  std::vector<StageCost> costs;
  costs.reserve(samples.size());
  for (const auto& [key, both] : samples)
    costs.push_back({key.first, key.second, median(both[0]), median(both[1])});
  return costs;
}

}  // namespace

std::vector<StageTime> trace_step(Executor& executor, const std::function<void()>& run) {
  std::vector<StageTime> own;
  executor.record_into(&own);
  executor.world().barrier();
  const double start = now_in_seconds();
  run();
  executor.record_into(nullptr);
  for (StageTime& time : own) {
    for (double* moment : {&time.start, &time.wait_start, &time.wait_stop, &time.stop})
      *moment -= start;
  }
  std::vector<StageTime> all;
  for (const std::string& bytes : executor.world().gather(to_bytes(own))) {
    for (const StageTime& time : from_bytes<StageTime>(bytes)) all.push_back(time);
  }
  return all;
}

Timing time_steps(Executor& executor) {
  World& world = executor.world();
  Timing timing;
  static std::optional<std::pair<double, double>> peaks;
  // All processes measure at once, because they share the memory bus in a step too.
  world.together([&] {
    if (!peaks) peaks = {measure_flops(executor.backend()), measure_bytes(executor.backend())};
    std::tie(timing.peak_flops, timing.peak_bytes) = *peaks;
  });
  double warm_step = 0;
  for (int warm_up = 0; warm_up < 2; ++warm_up) {
    const double start = now_in_seconds();
    trace_plain_step(executor);
    warm_step = now_in_seconds() - start;
  }
  constexpr double target_seconds = 0.5;
  timing.repeats = world.broadcast_value<Index>(
      std::llround(std::clamp(target_seconds / warm_step, 7.0, 2000.0)));
  timing.stages = stage_costs(executor, std::min<Index>(timing.repeats / 2, 50));

  std::vector<std::array<double, 3>> own(timing.repeats);
  for (auto& times : own) {
    world.barrier();
    const double start = now_in_seconds();
    executor.run(Direction::forward);
    const double middle = now_in_seconds();
    executor.run(Direction::backward);
    const double stop = now_in_seconds();
    times = {middle - start, stop - middle, stop - start};
  }
  std::array<std::vector<double>, 3> slowest;
  slowest.fill(std::vector<double>(timing.repeats));
  for (const std::string& bytes : world.gather(to_bytes(own))) {
    const auto theirs = from_bytes<std::array<double, 3>>(bytes);
    for (Index repeat = 0; repeat < timing.repeats; ++repeat) {
      for (int i = 0; i < 3; ++i)
        slowest[i][repeat] = std::max(slowest[i][repeat], 1e3 * theirs[repeat][i]);
    }
  }
  timing.forward_ms = median(slowest[0]);
  timing.backward_ms = median(slowest[1]);
  timing.step_ms = median(slowest[2]);
  return timing;
}

}  // namespace distop
