#pragma once

#include "layout/split.hpp"
#include "scenario/json.hpp"

// Layouts in the words that frameworks print. Each function refuses a node that it cannot read.
namespace distop {

// What one mesh axis does, as PyTorch, Paddle or OneFlow says it.
struct PrintedPlacement {
  enum Kind { replicate, shard, partial };

  Kind kind = replicate;
  Index dim = 0;
  std::optional<Index> split_factor;
  std::optional<Index> turn;  // among the axes that cut the same dimension, as in "S(0)[1]"
  std::string reduce;         // empty if it names none
  std::string text;           // as far as it matters: in lower case, and without spaces or quotes
};

// Such as "S0", "(Shard(dim=0), Partial(sum))" or "_S(0, 2)R".
std::vector<PrintedPlacement> read_printed_placements(const Node& node);

// JAX's PartitionSpec, as the lists that a scenario could give in its place.
struct PrintedSpec {
  Json dims = Json::array();
  Json unreduced = Json::array();
  Json reduced = Json::array();
};

// Such as "P('dp', None, ('cp', 'tp'))".
PrintedSpec read_printed_spec(const Node& node);

// Such as "zigzag" or "cyclic(4)".
Split read_split(const Node& node);

}  // namespace distop
