#include "ops/attention/stages.hpp"

#include "kernels/attention.hpp"
#include "kernels/compute.hpp"
#include "ops/attention/layouts.hpp"

namespace distop {
namespace {

// A stage's first three reads are q, k and v.
AttentionOperands operands_of(const AttentionStep& step, const Layout& keys, const Blocks& blocks) {
  const Block own = step.work.held_at(blocks.position);
  const Block held = keys.held_at(blocks.position);
  AttentionOperands operands{
      .q = blocks.reads[0],
      .k = blocks.reads[1],
      .v = blocks.reads[2],
      .key_heads = {},
      .seen = step.mask.places_seen(own.span(sequence_dim), held.span(sequence_dim)),
      .scale = step.scale};
  const Span key_heads = held.span(heads_dim);
  own.span(heads_dim).for_each_range([&](Range heads) {
    for (Index head = heads.start; head < heads.stop; ++head)
      operands.key_heads.push_back(key_heads.count_within({0, head / step.group}));
  });
  return operands;
}

// `products` is how many multiplications each score that is seen takes.
auto flops_of(const std::shared_ptr<const AttentionStep>& step, const LayoutPtr& keys,
              Index products) {
  return [step, keys, products](Index position) {
    const Block own = step->work.held_at(position);
    const double scores =
        step->mask.count_seen(own.span(sequence_dim), keys->held_at(position).span(sequence_dim));
    return 2 * static_cast<double>(products) *
           static_cast<double>(volume(own.shape().slice(0, 2))) * scores;
  };
}

}  // namespace

KernelStage attention_stage(const std::shared_ptr<const AttentionStep>& step, const LayoutPtr& keys,
                            ValueId q, KeyValues round, SoftmaxValues softmax, RoundEnds ends) {
  const auto run = [step, keys, ends](const Blocks& blocks) {
    const RunningSoftmax running{blocks.writes[0], blocks.writes[1], blocks.writes[2]};
    if (ends.is_first) start_softmax(blocks.backend, running);
    attend(blocks.backend, operands_of(*step, *keys, blocks), running);
    if (ends.is_last) finish_softmax(blocks.backend, running);
  };
  return {.reads = {q, round.k, round.v},
          .writes = {softmax.y, softmax.top, softmax.total},
          .run = run,
          .flops = flops_of(step, keys, step->width + step->value_width)};
}

KernelStage attention_gradient_stage(const std::shared_ptr<const AttentionStep>& step,
                                     const LayoutPtr& keys, ValueId q, KeyValues round,
                                     SoftmaxValues softmax, GradientValues gradients,
                                     bool is_first) {
  struct Result {
    ValueId value;
    View AttentionGradients::*view;
    Index width;
    bool starts_at_zero;
  };
  std::vector<Result> results{
      {gradients.dq, &AttentionGradients::dq, step->width, is_first},
      {gradients.of_keys.k, &AttentionGradients::dk, step->width, true},
      {gradients.of_keys.v, &AttentionGradients::dv, step->value_width, true}};
  std::erase_if(results, [](const Result& result) { return result.value == no_value; });

  KernelStage stage;
  stage.reads = {q, round.k, round.v, gradients.dy, softmax.top, softmax.total, gradients.dots};
  Index products = step->width + step->value_width;
  for (const Result& result : results) {
    stage.writes.push_back(result.value);
    products += result.width;
  }
  stage.flops = flops_of(step, keys, products);
  stage.run = [step, keys, results](const Blocks& blocks) {
    const View unwanted = View::dense(nullptr, DType::float32, {0});
    AttentionGradients views{.dy = blocks.reads[3],
                             .top = blocks.reads[4],
                             .total = blocks.reads[5],
                             .dots = blocks.reads[6],
                             .dq = unwanted,
                             .dk = unwanted,
                             .dv = unwanted};
    for (std::size_t i = 0; i < results.size(); ++i) {
      views.*results[i].view = blocks.writes[i];
      if (results[i].starts_at_zero) fill(blocks.backend, blocks.writes[i], 0);
    }
    attend_backward(blocks.backend, operands_of(*step, *keys, blocks), views);
  };
  return stage;
}

}  // namespace distop
