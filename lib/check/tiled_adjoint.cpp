#include "check/tiled_adjoint.hpp"

namespace distop {

using reference::Estimate;
using reference::Patch;
using reference::Reader;
using reference::Result;

TiledAdjoint::TiledAdjoint(TiledSteps& steps, int tensor)
    : steps_(&steps),
      index_(tensor),
      kept_(&steps.readers().held(this->tensor(), this->tensor().gradient)),
      noise_(noise_for(steps.plan(), this->tensor())) {
  if (!steps.plan().source->chain) cofactors_ = steps.meaning(0).cofactors(tensor);
}

void TiledAdjoint::add_gradient(const Patch& tile, const Array& got, const Estimate& want) {
  Array v = Array::zeros(tile.box.shape);
  kept_->placed().make(noise_, tile, v.values.data());
  turn_towards(want.value, v, steps_->plan().source->dtype);
  sides_.add_gradient(v, got, want);
  if (tensor().incoming != no_value) {  // the tensor is an output itself
    const Array dy = read_patch(steps_->readers().reader_of(tensor(), tensor().incoming), tile);
    sides_.add_output({v, {}}, dy, false);
  }
  kept_->keep(tile, v.values.data());
}

Reader TiledAdjoint::direction() const {
  return {[kept = kept_](const Patch& patch, double* values) { kept->read_kept(patch, values); },
          [] { return true; }};
}

void TiledAdjoint::use_derivative() {
  const Plan& plan = steps_->plan();
  for (int s = 0; s < std::ssize(plan.steps); ++s) {
    const Step& step = plan.steps[s];
    std::vector<Reader> directions;
    directions.reserve(step.inputs.size());
    for (const Use& use : step.inputs)
      directions.push_back(use.tensor == index_ && use.differentiable ? direction() : Reader{});
    if (!step.runs_backward || std::ranges::none_of(directions, &Reader::operator bool)) continue;
    Result slope = steps_->result(s, Result::Kind::derivative, 0);
    slope.directions = directions;
    Evaluators evaluators;
    evaluators.push_back(steps_->evaluator(s, slope));
    const Tensor& y = plan.tensors[step.outputs[0].tensor];
    const Reader dy = steps_->readers().gradient_of(y);
    const bool random_signs = y.gradient == y.incoming && y.fill.kind == FillKind::normal;
    steps_->for_each_tile(steps_->readers().held(y, y.gradient), evaluators,
                          [&](const Patch& tile, const std::vector<Estimate>& jv) {
                            sides_.add_output(jv[0], read_patch(dy, tile), random_signs);
                          });
  }
}

void TiledAdjoint::load_direction() const {
  Executor& executor = steps_->courier().executor();
  const Placed& placed = steps_->readers().held(tensor(), tensor().value).placed();
  // A fill that is known to be whole numbers would be split as such, and v is none.
  const Source splitter({}, executor.plan().source->dtype, executor.plan().source->seed,
                        tensor().name);
  std::vector<double> values;
  for (const LocalBlock& block : executor.storage().blocks(tensor().value)) {
    const Patch own = placed.patch_of(block.position);
    const Tiles slabs = Tiles::slabs(own.box, steps_->light_tile());
    for (Index n = 0; n < slabs.size(); ++n) {
      const Patch slab{own.array, slabs[n]};
      values.resize(volume(slab.box.shape));
      kept_->read_kept(slab, values.data());
      placed.for_each_run(slab, [&](Index in_slab, Index in_whole, Index count) {
        splitter.split(placed.layout(), placed.layout().summand_at(block.position), in_whole, count,
                       &values[in_slab]);
      });
      Dims offset = slab.box.start;
      for (int d = 0; d < offset.size(); ++d) offset[d] -= own.box.start[d];
      copy_in(executor.backend(), values.data(), block.view.part(offset, slab.box.shape));
    }
  }
  steps_->courier().meet();
}

void TiledAdjoint::use_forward_pass(const Wholes& wholes, std::vector<bool>& intact) {
  Executor& executor = steps_->courier().executor();
  const Plan& plan = executor.plan();
  const std::vector<int> cofactors = cofactors_.value_or(std::vector<int>());
  Result moved = steps_->result(0, Result::Kind::output, 0);
  const std::vector<Given> givens = givens_of(plan);
  for (int i = 0; i < std::ssize(moved.inputs); ++i) {
    const bool stays = std::ranges::count(cofactors, i) > 0;
    if (stays && !intact[i]) load_given(executor, givens[i], wholes);
    if (!stays && i != index_) load_zeros(executor, givens[i]);
    if (!stays) moved.inputs[i] = i == index_ ? direction() : Reader{};
    intact[i] = stays;
  }
  load_direction();
  executor.run(Direction::forward);
  executor.throw_if_failed();

  Evaluators evaluators;
  evaluators.push_back(steps_->evaluator(0, moved));
  if (steps_->meaning(0).has_offset()) {
    moved.inputs[index_].read = [](const Patch& patch, double* values) {
      std::fill_n(values, volume(patch.box.shape), 0);
    };
    evaluators.push_back(steps_->evaluator(0, moved));
  }
  const Tensor& y = plan.tensors[plan.steps[0].outputs[0].tensor];
  const Holdings& held = steps_->readers().held(y, y.value);
  const Reader dy = steps_->readers().gradient_of(y);
  steps_->for_each_tile(held, evaluators, [&](const Patch& tile, std::vector<Estimate> wanted) {
    Array got = Array::zeros(tile.box.shape);
    held.read(tile, got.values.data());
    sides_.add_forward_pass(std::move(got), std::move(wanted[0]),
                            wanted.size() > 1 ? &wanted[1].value : nullptr, read_patch(dy, tile), y,
                            plan.source->dtype);
  });
}

Check TiledAdjoint::check(bool undefined) {
  team_among(steps_->courier(), 1)
      .combine(std::span(&sides_, 1), [](Sides& own, const Sides& other) { own.merge(other); });
  if (undefined) sides_.make_undefined();
  return sides_.check(steps_->plan(), index_, !takes_forward_pass());
}

}  // namespace distop
