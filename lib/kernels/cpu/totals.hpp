#pragma once

#include <vector>

#include "kernels/calls.hpp"

namespace distop::cpu {

// The running results of a call that reduces, in float64. Terms are taken in an order that only
// the shapes decide.
class Totals {
 public:
  explicit Totals(const MapCall& call);

  // `part` has the first call's result, and some of its terms.
  void include(const MapCall& part);
  void include(const Totals& other);
  void store(const MapCall& call) &&;

 private:
  Reduce reduce_;
  Dims shape_;
  std::vector<double> values_;
  std::vector<double> weights_;  // of a logsumexp: see Accumulator
};

}  // namespace distop::cpu
