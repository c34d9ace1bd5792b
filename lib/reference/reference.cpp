#include "reference/reference.hpp"

#include <map>

#include "reference/definitions.hpp"

namespace distop::reference {

std::unique_ptr<Model> make_model(const Problem& problem) {
  static const std::map<std::string, Definition (*)(const Problem&)> sums_of_products = {
      {"repartition", repartition},
      {"halo_exchange", halo_exchange},
      {"pad", pad},
      {"conv", conv},
      {"conv_transpose", conv},
      {"max_pool", max_pool},
      {"avg_pool", avg_pool},
      {"upsample", upsample},
      {"linear", linear},
      {"matmul", matmul},
      {"add", add_or_mul},
      {"mul", add_or_mul},
      {"sum", sum_or_mean},
      {"mean", sum_or_mean},
      {"permute", permute},
      {"concat", concat},
      {"slice", slice},
      {"all_gather", collective},
      {"gather", collective},
      {"reduce_scatter", collective},
      {"scatter", collective},
      {"all_to_all", collective},
      {"all_reduce", collective},
      {"broadcast", collective},
      {"sum_reduce", collective}};
  static const std::map<std::string, Smooth::Definition (*)(const Problem&)> others = {
      {"relu", activation},
      {"gelu", activation},
      {"tanh", activation},
      {"max", extreme_or_logsumexp},
      {"min", extreme_or_logsumexp},
      {"logsumexp", extreme_or_logsumexp},
      {"softmax", softmax},
      {"layer_norm", normalization},
      {"batch_norm", normalization},
      {"l1_loss", loss},
      {"mse_loss", loss},
      {"poisson_nll_loss", loss},
      {"bce_loss", loss},
      {"bce_with_logits_loss", loss},
      {"kl_div_loss", loss}};

  if (problem.op == "all_reduce" && problem.params["reduce"].word.starts_with('m')) {
    return std::make_unique<Smooth>(all_reduce_extreme(problem), problem.inputs);
  }
  if (const auto found = sums_of_products.find(problem.op); found != sums_of_products.end()) {
    return std::make_unique<Multilinear>(found->second(problem), problem.inputs);
  }
  if (const auto found = others.find(problem.op); found != others.end()) {
    return std::make_unique<Smooth>(found->second(problem), problem.inputs);
  }
  return nullptr;
}

}  // namespace distop::reference
