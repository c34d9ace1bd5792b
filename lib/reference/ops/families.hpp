#pragma once

#include "reference/engine/grouped.hpp"
#include "reference/engine/multilinear.hpp"
#include "reference/engine/plain.hpp"
#include "reference/engine/row_formula.hpp"
#include "reference/ops/registry.hpp"

// Each op's reference, in a file named as its family's in lib/ops. Its parameters are known to be
// valid.
namespace distop::reference {

struct Definition {
  std::string name;
  MakeOp make;
  std::vector<Lookalike> lookalikes = {};

  Definition mistaken_for(const Definition& other, std::string cause) && {
    lookalikes.push_back({std::move(cause), other.make});
    return std::move(*this);
  }
};

// `write` gives a problem's Multilinear, RowFormula, Grouped or Plain.
template <typename Write>
Definition define(std::string name, const Write& write) {
  return {std::move(name),
          [write](const Problem& problem) { return make_reference(problem, write(problem)); }};
}

// Whether a formula's gradient jumps somewhere, as that of |x| does.
enum class Slope { continuous, jumps };

using Arg = const NumberRow&;  // of a formula in a table
using Family = std::vector<Definition>;

Family repartition_ops();
Family halo_ops();
Family conv_ops();
Family pool_ops();
Family upsample_ops();
Family product_ops();
Family reduction_ops();
Family elementwise_ops();
Family rearranging_ops();
Family normalization_ops();
Family loss_ops();
Family reshape_ops();
Family einsum_ops();
Family scan_ops();
Family embedding_ops();
Family rope_ops();
Family attention_ops();
Family cross_entropy_ops();
Family collective_ops();

}  // namespace distop::reference
