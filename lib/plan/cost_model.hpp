#pragma once

#include <vector>

#include "plan/plan.hpp"

// What a plan asks of its ranks, and how long that may take.
namespace distop {

// Over all ranks.
double total_elements(const Value& value);
double largest_block_bytes(const Value& value);

// The arithmetic of the busiest rank in a stage, or the bytes that it reads and writes.
double most_flops(const Plan& plan, const Stage& stage);
double most_bytes(const Plan& plan, const Stage& stage);

struct Spread {
  double most = 0;
  double mean = 0;

  double imbalance() const { return mean > 0 ? most / mean : 1; }
};

// Per rank, for one step.
struct RankCosts {
  Spread memory;  // of its tensors and gradients, in bytes
  Spread peak;    // the same, with the buffers that are live at the worst stage
  Spread flops;
  Index idle_ranks = 0;
};

RankCosts rank_costs_of(const Plan& plan);

// A machine, for comparing layouts on it. Rates are per rank and per second.
struct Rates {
  double latency = 2e-6;
  double bandwidth = 10e9;
  double flops = 100e9;
  double memory_bandwidth = 20e9;
};

double estimated_seconds(const Plan& plan, const std::vector<Stage>& pass, const Rates& rates);

}  // namespace distop
