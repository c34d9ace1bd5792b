#pragma once

#include "reference/ops/attention/mask.hpp"
#include "reference/ops/attention/weighted_sums.hpp"

// Attention's weights and their derivatives, row by row.
namespace distop::reference {

// The numbers scale <left[i], right[j]>: the scores, their derivatives, or the weights' gradients.
struct DotProducts {
  const Head& left;
  const Head& right;
  double scale;
};

struct Softmax {
  Band scores;
  Weights p;  // over the keys that each query sees
};

Softmax softmax_of(const DotProducts& scores, const TokenMask& mask, Range queries,
                   bool is_regular);

struct Slopes {
  Weights weights;
  std::vector<double> mean_doubts;  // by query: that of the sum of p x
};

// p (x - the sum of p x). That is the scores' gradient if x is that of p, and p's derivative if x
// is that of the scores.
Slopes softmax_slopes(const Weights& p, const DotProducts& x, bool is_regular);

// Another program's backward pass may add up each score again, in another order, and subtract the
// log-sum-exp that it stored. Then a score's roundings no longer cancel in a saturated row. `made`
// is p, or the scores' gradient.
void allow_for_new_scores(const DotProducts& scores, const Softmax& softmax, Weights& made);

}  // namespace distop::reference
