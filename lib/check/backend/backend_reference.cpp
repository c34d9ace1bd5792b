#include "check/backend/references.hpp"
#include "check/backend/undivided.hpp"
#include "check/expected/step_reference.hpp"

namespace distop {
namespace {

using reference::Estimate;
using reference::Patch;
using reference::Query;

// The backend's result becomes the wanted one, and its own rounding adds to the bound.
class AdoptingEvaluator final : public reference::Evaluator {
 public:
  AdoptingEvaluator(std::unique_ptr<Evaluator> exact, Array from_kernels, RecordSpot record)
      : exact_(std::move(exact)),
        from_kernels_(std::move(from_kernels)),
        record_(std::move(record)) {}

  Index tile_size() const override { return exact_->tile_size(); }
  double cost(const Patch& tile) const override { return exact_->cost(tile); }

  Estimate evaluate(const Patch& tile, const reference::Team& team) override {
    Estimate estimate = exact_->evaluate(tile, team);
    std::vector<double> values(estimate.value.size());
    copy_shared(whole_box(from_kernels_.shape), from_kernels_.values.data(), tile.box,
                values.data());
    for (Index i = 0; i < estimate.value.size(); ++i) {
      const double want = estimate.value.values[i];
      record_({.index = index_in(tile.box, i),
               .got = values[i],
               .want = want,
               .bound = estimate.bound_at(i)});
      if (!estimate.bound.empty() && std::isfinite(values[i] - want))
        estimate.bound[i] += std::min(std::abs(values[i] - want), estimate.bound[i]);
    }
    estimate.value.values = std::move(values);
    return estimate;
  }

 private:
  std::unique_ptr<Evaluator> exact_;
  Array from_kernels_;
  RecordSpot record_;
};

class BackendOp final : public reference::ReferenceOp {
 public:
  BackendOp(const Plan& plan, const Step& step, Backend& backend,
            std::unique_ptr<ReferenceOp> exact, RecordSpot record)
      : ReferenceOp(problem_of(plan, step), exact->outputs()),
        kernels_(plan, step, backend, accumulator_of(step.dtype)),
        exact_(std::move(exact)),
        record_(std::move(record)) {}

  std::unique_ptr<reference::Evaluator> evaluator(
      Query query, const reference::Resources& resources) const override {
    std::unique_ptr<reference::Evaluator> exact = exact_->evaluator(query, resources);
    if (query.kind == Query::Kind::derivative) return exact;
    const Arrays operands = read_operands(*this, query);
    Arrays results = query.kind == Query::Kind::output ? kernels_.forward(operands)
                                                       : kernels_.backward(operands);
    return std::make_unique<AdoptingEvaluator>(std::move(exact), std::move(results[query.index]),
                                               record_);
  }

  std::optional<std::vector<int>> cofactors(int input) const override {
    return exact_->cofactors(input);
  }
  bool has_offset() const override { return exact_->has_offset(); }

 private:
  Undivided kernels_;
  std::unique_ptr<ReferenceOp> exact_;
  RecordSpot record_;
};

}  // namespace

std::unique_ptr<reference::ReferenceOp> backend_reference(
    const Plan& plan, const Step& step, Backend& backend,
    std::unique_ptr<reference::ReferenceOp> exact, RecordSpot record) {
  return std::make_unique<BackendOp>(plan, step, backend, std::move(exact), std::move(record));
}

}  // namespace distop
