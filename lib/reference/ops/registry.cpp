#include "reference/ops/registry.hpp"

#include <map>

#include "reference/ops/families.hpp"

namespace distop::reference {
namespace {

const std::map<std::string, Definition>& definitions() {
  static const std::map<std::string, Definition> table = [] {
    std::map<std::string, Definition> all;
    for (const auto family :
         {repartition_ops, halo_ops, conv_ops, pool_ops, upsample_ops, product_ops, reduction_ops,
          elementwise_ops, rearranging_ops, normalization_ops, loss_ops, reshape_ops, einsum_ops,
          scan_ops, embedding_ops, rope_ops, attention_ops, cross_entropy_ops, collective_ops}) {
      for (const Definition& definition : family()) {
        const bool is_new = all.emplace(definition.name, definition).second;
        DISTOP_ASSERT(is_new, definition.name + " has two references");
      }
    }
    return all;
  }();
  return table;
}

}  // namespace

bool has_reference(const std::string& op) { return definitions().contains(op); }

std::unique_ptr<ReferenceOp> make_reference(const std::string& op, const Problem& problem) {
  DISTOP_ASSERT(has_reference(op), op + " has no reference");
  return definitions().at(op).make(problem);
}

std::vector<Lookalike> lookalikes_of(const std::string& op) {
  return has_reference(op) ? definitions().at(op).lookalikes : std::vector<Lookalike>();
}

}  // namespace distop::reference
