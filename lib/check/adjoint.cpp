#include "check/adjoint.hpp"

namespace distop {

using reference::Estimate;
using reference::Patch;
using reference::Query;
using reference::Reader;

void FarthestReplica::include(const Block& part, const CombinedBlock& block) {
  const double* values = block.values.values.data();
  if (is_alone_) return spread_out(part, values, tile_, got_.values.data());
  for_each_shared_run(part, tile_, [&](Index in_part, Index in_tile, Index count) {
    for (Index i = 0; i < count; ++i) {
      const double value = values[in_part + i];
      const double want = want_->values[in_tile + i];
      double& got = got_.values[in_tile + i];
      if (std::isnan(value) || std::abs(value - want) > std::abs(got - want)) got = value;
    }
  });
}

AdjointTest::AdjointTest(CaseReference& reference, int tensor)
    : reference_(&reference),
      index_(tensor),
      dx_(&reference.operands().blocks(this->tensor(), this->tensor().gradient)),
      noise_(noise_for(reference.plan(), this->tensor())) {
  if (reference.holds_whole_tensors()) whole_v_ = Array::zeros(dx_->map().whole_shape());
  // A pass of its own for each of many inputs would cost the square of their number.
  if (!reference.plan().source->chain && !reference.op(0).place_of(tensor))
    cofactors_ = reference.op(0).cofactors(tensor);
}

void AdjointTest::add_gradient(const Patch& tile, const Array& got, const Estimate& want) {
  Array v = Array::zeros(tile.box.shape);
  dx_->map().make(noise_, tile, v.values.data());
  turn_towards(want.value, v);
  // It stands in x's place, and may be kept in that of dx.
  for (const DType dtype : {tensor().dtype, tensor().gradient_dtype})
    round_to(dtype, v.values.data(), v.size());
  sums_.add_gradient(v, got, want, gradient_limits(tensor()).range);
  if (tensor().incoming != no_value) {  // the tensor is an output itself
    const Array dy =
        read_patch(reference_->operands().reader_of(tensor(), tensor().incoming), tile);
    sums_.add_output({v, {}}, dy, /*random_signs=*/false);
  }
  if (whole_v_) {
    dx_->map().copy_in(v.values.data(), tile, whole_v_->values);
  } else {
    dx_->keep(tile, v.values.data());
  }
}

Reader AdjointTest::direction() const {
  const auto read = [this](const Patch& patch, double* values) {
    if (whole_v_) {
      dx_->map().copy_out(whole_v_->values, patch, values);
    } else {
      dx_->read_kept(patch, values);
    }
  };
  return {.read = read, .is_finite = [] { return true; }};
}

void AdjointTest::add_output(const Tensor& y, const Reader& dy, const Patch& tile,
                             const Estimate& jv) {
  const bool random_signs = y.gradient == y.incoming && y.fill.kind == FillKind::normal;
  sums_.add_output(jv, read_patch(dy, tile), random_signs);
}

void AdjointTest::derive_step(int s) {
  const Plan& plan = reference_->plan();
  const Step& step = plan.steps[s];
  Operands& operands = reference_->operands();
  std::vector<Reader> directions;
  directions.reserve(step.inputs.size());
  for (const Use& use : step.inputs)
    directions.push_back(use.tensor == index_ && use.differentiable ? direction() : Reader{});
  for (int output = 0; output < std::ssize(step.outputs); ++output) {
    const Tensor& y = plan.tensors[step.outputs[output].tensor];
    if (!y.differentiable) continue;
    Query slope = reference_->query(s, Query::Kind::derivative, output);
    slope.directions = directions;
    Evaluators evaluators;
    evaluators.push_back(reference_->evaluator(s, std::move(slope)));
    const Reader dy = operands.reader_of(y, y.gradient);
    const auto add = [&](const Patch& tile, const std::vector<Estimate>& jv) {
      add_output(y, dy, tile, jv[0]);
    };
    reference_->for_each_tile(operands.blocks(y, y.gradient), evaluators, add);
  }
}

// J v is zero outside of `place`.
void AdjointTest::derive_within(const Reading& source, const Box& place) {
  const Plan& plan = reference_->plan();
  const Tensor& y = plan.tensors[plan.steps[source.step].outputs[0].tensor];
  Query slope = reference_->query(source.step, Query::Kind::derivative, 0, source.input);
  DISTOP_ASSERT(slope.only_input.has_value(), "the one direction must stand for the one input");
  slope.directions = {direction()};
  const auto evaluator = reference_->evaluator(source.step, std::move(slope));
  const Reader dy = reference_->operands().reader_of(y, y.gradient);
  Subject& subject = reference_->subject();
  Index number = 0;
  for_each_slab(place, reference_->light_tile(), [&](const Box& slab, Range) {
    if (subject.judges().owns(number))
      add_output(y, dy, {0, slab}, evaluator->evaluate({0, slab}, {}));
    ++number;
  });
  subject.meet();
}

void AdjointTest::use_derivative() {
  int last_step = -1;
  for (const Reading& source : sources_of_gradient(reference_->plan(), index_)) {
    if (const std::optional<Box> place = reference_->op(source.step).place_of(source.input)) {
      derive_within(source, *place);
    } else if (source.step != last_step) {
      derive_step(source.step);
    }
    last_step = source.step;
  }
}

// v stands in x's place. The other inputs are zero, unless they multiply it.
void AdjointTest::give_inputs(LiveSubject& subject, const WholeTensors& loaded,
                              std::vector<InputState>& inputs) const {
  const Plan& plan = subject.plan();
  const std::vector<NamedValue> givens = givens_of(plan);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const NamedValue& input = givens[i];
    if (i == index_) {
      // A fill that is known to be whole numbers would be split as such, and v is none.
      const FillGenerator splitter({}, input.tensor->dtype, plan.source->seed, input.name);
      give_totals(subject, input, direction(), splitter);
      inputs[i] = InputState::direction;
    } else if (is_cofactor(i) && inputs[i] != InputState::as_given) {
      give(subject, input, loaded);
      inputs[i] = InputState::as_given;
    } else if (!is_cofactor(i) && inputs[i] != InputState::zeros) {
      const FillGenerator zeros({FillKind::exact_zeros, 0, {}}, input.tensor->dtype, 0, "");
      give_fill(subject, input.value, input.map(plan), zeros);
      inputs[i] = InputState::zeros;
    }
  }
}

void AdjointTest::use_forward_pass(const WholeTensors& loaded, std::vector<InputState>& inputs) {
  const Plan& plan = reference_->plan();
  DISTOP_ASSERT(plan.steps[0].outputs.size() == 1, "a linear op has several outputs");
  LiveSubject& subject = *reference_->subject().live();
  Query along_v = reference_->query(0, Query::Kind::output, 0);
  for (int i = 0; i < std::ssize(along_v.inputs); ++i) {
    if (!is_cofactor(i)) along_v.inputs[i] = i == index_ ? direction() : Reader{};
  }
  give_inputs(subject, loaded, inputs);
  subject.run(Direction::forward);

  Evaluators evaluators;
  evaluators.push_back(reference_->evaluator(0, along_v));
  if (reference_->op(0).has_offset()) {
    Query at_zero = along_v;
    at_zero.inputs[index_].read = [](const Patch& patch, double* values) {
      std::fill_n(values, volume(patch.box.shape), 0);
    };
    evaluators.push_back(reference_->evaluator(0, std::move(at_zero)));
  }
  const Tensor& y = plan.tensors[plan.steps[0].outputs[0].tensor];
  const BlockReader& held = reference_->operands().blocks(y, y.value);
  const Reader dy = reference_->operands().reader_of(y, y.gradient);
  reference_->for_each_tile(held, evaluators, [&](const Patch& tile, std::vector<Estimate> wanted) {
    FarthestReplica farthest(held.map(), tile.box, wanted[0].value);
    held.for_each_replica(tile, [&](const Block& part, const CombinedBlock& block) {
      farthest.include(part, block);
    });
    Array got = std::move(farthest).take();
    const Array* offset = wanted.size() > 1 ? &wanted[1].value : nullptr;
    sums_.add_forward_pass(std::move(got), std::move(wanted[0]), offset, read_patch(dy, tile), y);
  });
}

Check AdjointTest::check() {
  const auto merge = [](AdjointSums& own, const AdjointSums& other) { own.merge(other); };
  reference_->subject().team(1).combine(std::span(&sums_, 1), merge);
  return sums_.check(reference_->plan(), index_, !takes_forward_pass());
}

}  // namespace distop
