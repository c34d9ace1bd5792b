#pragma once

#include <string>
#include <vector>

#include "ops/plan.hpp"

// What a plan asks of its ranks, and what in it deserves a warning.
namespace distop {

// Over all ranks.
double total_elements(const Value& value);

// The arithmetic of the busiest rank in a stage, or the bytes that it reads and writes.
double most_flops(const Plan& plan, const Stage& stage);
double most_bytes(const Plan& plan, const Stage& stage);

struct Spread {
  double most = 0;
  double mean = 0;

  double imbalance() const { return mean > 0 ? most / mean : 1; }
};

// Per rank, for one step.
struct Load {
  Spread memory;  // of its tensors and gradients, in bytes
  Spread flops;
  Index idle_ranks = 0;
};

Load load_of(const Plan& plan);

// A machine, for comparing layouts on it. Rates are per rank and per second.
struct Rates {
  double latency = 2e-6;
  double bandwidth = 10e9;
  double flops = 100e9;
  double memory_bandwidth = 20e9;
};

double estimated_seconds(const Plan& plan, const std::vector<Stage>& pass, const Rates& rates);

std::vector<std::string> warnings_of(const Plan& plan, const Load& load);

// For a window op's input: how far what a rank reads reaches beyond its block, and beyond the
// tensor.
struct Halo {
  Box needs;
  Dims before;
  Dims after;
  Dims padding_before;
  Dims padding_after;
};

Halo halo_at(const Layout& layout, const Reach& reach, Index position);

struct Send {
  Index to;
  Box box;  // global
};

// What other ranks get from a block of a window op's input.
std::vector<Send> sends_at(const Tensor& tensor, Index position);

}  // namespace distop
