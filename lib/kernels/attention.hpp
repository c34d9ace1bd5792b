#pragma once

#include <vector>

#include "kernels/backend.hpp"

// Attention of a block of queries to a block of keys, one tile of scores at a time. Products go to
// the backend's BLAS, in float32 or float64, and a tile that the mask hides is never formed.
namespace distop {

// Views are [batch, heads, sequence, width].
struct AttentionOperands {
  View q;
  View k;
  View v;
  std::vector<Index> key_heads;  // by head of q: the place of the one that it reads
  std::vector<Range> seen;       // by query: the places of the keys that it sees
  double scale = 1;
};

// What the keys so far have given, in the accumulator's dtype. The log-sum-exp of a query's scores
// is top + log(total). The two stay apart, since a large top would leave the total no digits.
struct RunningSoftmax {
  View y;      // until it is finished, the sum of exp(score - top) v
  View top;    // these two have a width of 1
  View total;  // of exp(score - top)
};

void start_softmax(Backend& backend, const RunningSoftmax& softmax);
void attend(Backend& backend, const AttentionOperands& operands, const RunningSoftmax& softmax);
void finish_softmax(Backend& backend, const RunningSoftmax& softmax);

// All but dy are in the accumulator's dtype. A gradient that is not wanted has no elements.
struct AttentionGradients {
  View dy;
  View top;  // these two of the finished softmax
  View total;
  View dots;  // of each query's y and dy
  View dq;
  View dk;
  View dv;
};

// Forms the scores again, and adds to dq, dk and dv.
void attend_backward(Backend& backend, const AttentionOperands& operands,
                     const AttentionGradients& gradients);

}  // namespace distop
