#pragma once

#include "check/check.hpp"
#include "check/expected/operands.hpp"
#include "check/expected/tiling.hpp"
#include "check/options.hpp"
#include "reference/engine/multiplier.hpp"

namespace distop {

// A value that a case computes: an output of a step, or a gradient.
struct Result {
  int tensor;
  ValueId value;
  std::string name;
  int step;                   // that makes it, or is the last to add to it
  std::optional<int> output;  // which of that step's; none for a gradient

  bool is_gradient() const { return !output; }
};

// In the order in which they are made.
std::vector<Result> results_of(const Plan& plan);
// The readings of a tensor that add to its gradient.
std::vector<Reading> sources_of_gradient(const Plan& plan, int tensor);

Limits limits_of(const Plan& plan, const Result& result);

// One for an output; for a gradient, each that adds to it.
std::vector<int> steps_making(const Plan& plan, const Result& result);

// A way to get a case wrong, which the reference can follow to see whether the subject did.
struct Mistake {
  std::string cause;  // a sentence
  // Either may be empty. The first gives null for a step that keeps its op.
  std::function<std::unique_ptr<reference::ReferenceOp>(int step)> op = nullptr;
  std::function<void(int step, reference::Query&)> alter = nullptr;
};

// What each result of a case should be, tile by tile, given the values that its step got from the
// subject. All judges make the same calls in the same order.
class CaseReference {
 public:
  CaseReference(Subject& subject, Backend& backend, const JudgeOptions& options,
                Mistake mistake = {});
  CaseReference(const CaseReference&) = delete;
  CaseReference& operator=(const CaseReference&) = delete;
  ~CaseReference() = default;

  Subject& subject() const { return *subject_; }
  const Plan& plan() const { return subject_->plan(); }
  Operands& operands() { return operands_; }
  const BlockReader& blocks_of(const Result& result) {
    return operands_.blocks(plan().tensors[result.tensor], result.value);
  }
  const reference::ReferenceOp& op(int step) const { return *ops_[step]; }
  bool uses_backend() const { return uses_backend_; }
  bool holds_whole_tensors() const { return !options_.tile; }
  Index light_tile() const { return resources_.light_tile(); }

  // Gives `take` this judge's tiles of a result. It returns once all judges are done.
  void for_each_expected(
      const Result& result,
      const std::function<void(const reference::Patch&, reference::Estimate)>& take);
  // Flat, as a BlockMap lays it out. It needs whole tensors.
  reference::Estimate expected_whole(const Result& result);

  // The parts of that, for the adjoint test, which asks other questions of the same steps.
  // A derivative may be along `only_input`, which the query then has if the op can use that.
  reference::Query query(int step, reference::Query::Kind kind, int index,
                         std::optional<int> only_input = {});
  std::unique_ptr<reference::Evaluator> evaluator(int step, reference::Query query) const;
  using TakeParts = std::function<void(const reference::Patch&, std::vector<reference::Estimate>)>;
  void for_each_tile(const BlockReader& held, const Evaluators& evaluators,
                     const TakeParts& take) const;

  // What float64 has found in this judge's use of the backend since the last call.
  Check take_spot_checks() { return std::exchange(spots_, {}); }

 private:
  std::unique_ptr<reference::ReferenceOp> choose_op(int step, Backend& backend);
  Evaluators evaluators_of(const Result& result);
  std::vector<double> moved_bounds(const Result& result, const reference::Patch& tile);
  reference::Estimate complete_output(const Result& result, const reference::Patch& tile,
                                      reference::Estimate made);
  reference::Estimate complete_gradient(const Result& result, const reference::Patch& tile,
                                        std::vector<reference::Estimate> parts);

  Subject* subject_;
  JudgeOptions options_;
  Mistake mistake_;
  reference::Resources resources_;
  Operands operands_;
  std::vector<std::unique_ptr<reference::ReferenceOp>> ops_;  // these two by step
  std::map<int, reference::Multiplier> multipliers_;
  bool uses_backend_ = false;
  Check spots_;
};

// Puts a tile into the estimate of a whole tensor, which starts out as zeros with no bounds.
void assemble(const BlockMap& map, const reference::Patch& tile, const reference::Estimate& part,
              reference::Estimate& whole);

}  // namespace distop
