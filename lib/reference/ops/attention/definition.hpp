#pragma once

#include "reference/engine/plain.hpp"
#include "reference/ops/attention/mask.hpp"

namespace distop::reference {

// Attention as a problem states it. Its lookalikes change one thing here.
struct Attention {
  explicit Attention(const Problem& problem);

  std::array<Dims, 3> shapes;  // of q, k and v
  double scale;
  std::vector<Index> key_heads;  // by query head
  TokenMask mask;
  // If not empty: by token, and a key's gradients come only from the queries with the same owner.
  std::vector<Index> owners = {};
};

Plain plain_attention(Attention attention);

}  // namespace distop::reference
