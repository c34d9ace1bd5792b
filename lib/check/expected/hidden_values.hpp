#pragma once

#include <set>

#include "check/expected/case_reference.hpp"

// Where a subject hides a value between two steps, the reference's own value goes on in its place.
namespace distop {

// Makes the reference's value of a result the one that later steps read.
void assume_expected(CaseReference& reference, const Result& result);

// What the `wanted` results would be if the subject had made a mistake. They have the bounds of
// distop's own arithmetic, since another program's take twice as long to compute.
using Estimates = std::map<ValueId, reference::Estimate>;
Estimates results_of_mistake(Subject& subject, Backend& backend, JudgeOptions options,
                             const Mistake& mistake, const std::set<ValueId>& wanted);

// The subject's hidden values differ from those by their rounding, and that reaches its results.
// This is how far, for one result.
struct Allowance {
  std::vector<double> elements;  // flat; infinite for one that may be anything
  // By array, for WholeTensorTest: the error's norm, and its inner product with the right result.
  std::vector<long double> sizes;
  std::vector<long double> alongs;
};

// It is empty if nothing is hidden.
std::map<ValueId, Allowance> allowances_for_hidden_values(Subject& subject, Backend& backend,
                                                          const JudgeOptions& options);

void widen(reference::Estimate& want, const Allowance& allowance, const BlockMap& map,
           const reference::Patch& tile);

// Whether the subject shows all that the steps which make a result have read. What it was given
// is known anyway.
class ShownOperands {
 public:
  explicit ShownOperands(const Subject& subject);
  bool cover(const Result& result) const;

 private:
  const Plan* plan_;
  std::vector<bool> inputs_;     // by step
  std::vector<bool> gradients_;  // of its outputs
};

}  // namespace distop
