#pragma once

#include <array>
#include <vector>

#include "plan/plan.hpp"

// What a plan asks of its ranks, and how long that may take.
namespace distop {

// A machine, for comparing layouts on it. Rates are per rank and per second.
struct Rates {
  double latency = 2e-6;
  double bandwidth = 10e9;
  double flops = 100e9;
  double memory_bandwidth = 20e9;
};

// Over the ranks.
struct Spread {
  double most = 0;
  double mean = 0;

  double imbalance() const { return mean > 0 ? most / mean : 1; }
};

// Of one pass, or of one step's part in it.
struct PassCosts {
  Traffic traffic;
  double seconds = 0;  // until the slowest rank is done
  Spread busy;         // the seconds that a rank does not spend waiting
};

// Of a whole plan, or of one of its steps.
struct Cost {
  PassCosts forward;
  PassCosts backward;
  double peak_bytes = 0;  // on the fullest rank

  double seconds() const { return forward.seconds + backward.seconds; }
  double bytes_sent() const { return forward.traffic.bytes + backward.traffic.bytes; }
  double imbalance() const {
    return Spread{forward.busy.most + backward.busy.most, forward.busy.mean + backward.busy.mean}
        .imbalance();
  }
};

// The most that any rank computes in a stage, and reads and writes.
struct StageLoad {
  double flops = 0;
  double bytes = 0;
};

struct Costs {
  Cost whole;
  std::vector<Cost> by_step;
  std::array<std::vector<StageLoad>, 2> by_stage;  // by direction
  Spread memory;                                   // of a rank's tensors and gradients, in bytes
  Spread peak;  // the same, with the buffers that are live at the worst stage
  Spread flops;
  Index idle_ranks = 0;
};

Costs costs_of(const Plan& plan, const Rates& rates = {});

}  // namespace distop
