#include "reference/meaning.hpp"

#include <map>

#include "reference/definitions.hpp"

namespace distop::reference {
namespace {

const auto& sums_of_products() {
  static const std::map<std::string, Multilinear (*)(const Problem&)> table = {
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
  return table;
}

const auto& others() {
  static const std::map<std::string, Smooth (*)(const Problem&)> table = {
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
  return table;
}

}  // namespace

Form form_of_members(const Members& members) {
  Form form{{}, true};
  for (const std::optional<Box>& box : members.boxes) {
    if (box) form.shapes.push_back(box->shape);
  }
  return form;
}

double cost_of_reading(const Dims& part, const Dims& whole) {
  int last = part.size() - 1;
  while (last > 0 && part[last] == whole[last]) --last;
  return static_cast<double>(volume(part)) + 32 * static_cast<double>(volume(part.slice(0, last)));
}

Meaning::Meaning(const Problem& problem, std::vector<Form> outputs) : outputs_(std::move(outputs)) {
  for (const Dims& shape : problem.inputs) inputs_.push_back({{shape}});
  if (!problem.from.boxes.empty()) inputs_ = {form_of_members(problem.from)};
}

bool has_meaning(const std::string& op) {
  return sums_of_products().contains(op) || others().contains(op);
}

std::unique_ptr<Meaning> meaning_of(const Problem& problem) {
  if (problem.op == "all_reduce" && problem.params["reduce"].word.starts_with('m')) {
    return all_reduce_extreme(problem);
  }
  if (const auto found = sums_of_products().find(problem.op); found != sums_of_products().end()) {
    return meaning_of(problem, found->second(problem));
  }
  if (const auto found = others().find(problem.op); found != others().end()) {
    return meaning_of(problem, found->second(problem));
  }
  return nullptr;
}

}  // namespace distop::reference
