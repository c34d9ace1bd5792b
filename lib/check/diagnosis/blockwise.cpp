#include "check/diagnosis/blockwise.hpp"

#include "check/expected/step_reference.hpp"
#include "check/subject/block_map.hpp"
#include "plan/op_info.hpp"
#include "reference/ops/registry.hpp"

namespace distop {
namespace {

using reference::Estimate;
using reference::Patch;
using reference::Query;
using reference::Reader;

Reader within(const Reader& whole, const Block& block) {
  if (!whole) return {};
  const auto read = [whole, block](const Patch& patch, double* values) {
    read_block_of(whole, 0, block.part(patch.box), values);
  };
  return {read, whole.is_finite};
}

class BlockwiseOp final : public reference::ReferenceOp {
 public:
  BlockwiseOp(const Plan& plan, const Step& step, Reduce reduce)
      : ReferenceOp(problem_of(plan, step), independent_reference(plan, step)->outputs()),
        step_(&step),
        reduce_(reduce) {
    const Layout& x = *step.inputs[0].touched;
    const Dims replica_axes = x.replica_axes();
    for (Index position = 0; position < x.mesh.size(); ++position) {
      const bool is_first = x.mesh.place(replica_axes, x.mesh.coordinates(position)) == 0;
      if (is_first && volume(x.local_shape(position)) > 0) positions_.push_back(position);
    }
  }

  std::unique_ptr<reference::Evaluator> evaluator(
      Query query, const reference::Resources& resources) const override {
    const bool is_gradient = query.kind == Query::Kind::gradient;
    const Layout& layout = *(is_gradient ? step_->inputs : step_->outputs)[query.index].touched;
    const Box all = whole_box(layout.shape);
    Estimate whole{Array::zeros(layout.shape), std::vector<double>(volume(layout.shape))};
    for (const Index position : positions_) {
      const Block block = layout.held_at(position);
      const Estimate part = evaluate_at(position, query, resources, block.shape());
      const double weight = reduce_ == Reduce::avg ? 1 / sharers_of(position) : 1;
      for_each_shared_run(block, all, [&](Index from, Index to, Index count) {
        for (Index i = 0; i < count; ++i) {
          whole.value.values[to + i] += weight * part.value.values[from + i];
          whole.bound[to + i] += weight * part.bound_at(from + i);
        }
      });
    }
    return reference::evaluator_of(std::move(whole));
  }

 private:
  double sharers_of(Index position) const {
    const Layout& y = *step_->outputs[0].touched;
    const auto shares = [&](Index other) { return y.held_at(other) == y.held_at(position); };
    return static_cast<double>(std::ranges::count_if(positions_, shares));
  }

  Estimate evaluate_at(Index position, Query query, const reference::Resources& resources,
                       const Dims& shape) const {
    reference::Problem problem{.params = step_->request->params, .inputs = {}};
    for (std::size_t i = 0; i < query.inputs.size(); ++i) {
      const Block block = step_->inputs[i].touched->held_at(position);
      problem.inputs.push_back(block.shape());
      query.inputs[i] = within(query.inputs[i], block);
    }
    for (std::size_t i = 0; i < query.output_gradients.size(); ++i) {
      query.output_gradients[i] =
          within(query.output_gradients[i], step_->outputs[i].touched->held_at(position));
    }
    const auto local = reference::make_reference(step_->request->op->name, problem);
    DISTOP_ASSERT(local->form_of(query).shapes[0] == shape,
                  "a block gives a result of another shape");
    return local->evaluator(std::move(query), resources)->evaluate({0, whole_box(shape)}, {});
  }

  const Step* step_;
  Reduce reduce_;
  std::vector<Index> positions_;  // of the different blocks of x that hold anything
};

}  // namespace

bool can_run_blockwise(const Step& step) {
  constexpr Index most_ranks = 1024;
  const OpInfo& op = *step.request->op;
  const LayoutPtr& x = step.inputs[0].touched;
  const LayoutPtr& y = step.outputs[0].touched;
  if (op.from_plugin || op.multiplies || op.only_shifts || !x || x->mesh.size() > most_ranks)
    return false;
  if (op.reads_positions) return x->replicas() < x->mesh.size();
  const bool shares_a_sum = y->replicas() > x->replicas() && step.outputs[0].ranks_per_sum > 1;
  const bool reduces = volume(y->shape) < volume(x->shape);
  return step.ranks_per_statistic > 1 || (shares_a_sum && reduces);
}

std::unique_ptr<reference::ReferenceOp> blockwise_reference(const Plan& plan, const Step& step,
                                                            Reduce reduce) {
  return std::make_unique<BlockwiseOp>(plan, step, reduce);
}

}  // namespace distop
