#include "ops/attention/lower.hpp"

#include "ops/attention/layouts.hpp"
#include "ops/attention/stages.hpp"

namespace distop {
namespace {

enum AttentionInput { queries_input, keys_input, values_input };

AttentionStep attention_step_of(const StepContext& context) {
  const Params& params = context.params();
  const Dims& q = context.input(queries_input).layout->shape;
  const Dims& v = context.input(values_input).layout->shape;
  const double usual_scale = 1 / std::sqrt(static_cast<double>(std::max<Index>(q[3], 1)));
  return {.work = params["algorithm"].word == "ulysses" ? by_heads(*context.work) : *context.work,
          .mask = AttentionMask(params, q[sequence_dim], v[sequence_dim]),
          .group = q[heads_dim] / std::max<Index>(v[heads_dim], 1),
          .width = q[3],
          .value_width = v[3],
          .scale = params.has("scale") ? params["scale"].real() : usual_scale};
}

class AttentionLowering {
 public:
  explicit AttentionLowering(const StepContext& context)
      : context_(context),
        builder_(context.builder),
        step_(std::make_shared<AttentionStep>(attention_step_of(context))),
        wide_(accumulator_of(context.step.dtype)) {
    const Layout& k = *context.input(keys_input).layout;
    const bool is_ring = context.params()["algorithm"].word == "ring" && parts_of(step_->work) > 1;
    rounds_ = is_ring ? ring_of_keys(step_->work, k, step_->mask)
                      : std::vector{gathered_keys(step_->work, k.shape, step_->mask)};
  }

  void forward() {
    bring(queries_input, step_->work, "{} to the layout that attention needs");
    for (const AttentionInput input : {keys_input, values_input}) {
      bring(input, rounds_[0],
            is_ring() ? "{} to where the ring starts" : "{}: what each rank's queries see");
    }
    softmax_ = {.y = wide_value(step_->work, step_->value_width),
                .top = wide_value(step_->work, 1),
                .total = wide_value(step_->work, 1)};
    for_each_round([&](Index round, KeyValues keys) {
      const RoundEnds ends{.is_first = round == 0, .is_last = round + 1 == std::ssize(rounds_)};
      builder_.kernel("attend", attention_stage(step_, builder_.layout_of(keys.k),
                                                brought_[queries_input].to, keys, softmax_, ends));
    });
    Tensor& y = context_.output();
    sent_ = builder_.move(builder_.converted(softmax_.y, y.dtype, y.name), y.layout,
                          y.name + " to where it is asked for");
    y.value = sent_.to;
    context_.step.outputs[0].early_roundings = builder_.roundings(sent_);
    record_sums();
    warn_of_imbalance();
  }

  std::vector<ValueId> backward() {
    const Tensor& y = context_.output();
    const Reshard dy = builder_.move(y.gradient, builder_.layout_of(softmax_.y),
                                     y.gradient_name() + " to where attention ran");
    builder_.pair(y.name, sent_, dy);
    const ValueId dots = wide_value(step_->work, 1);
    builder_.map("sum y dy", Formula::mul, dots, {softmax_.y, dy.to});

    const ValueId dq = new_gradient(queries_input, step_->work);
    KeyValues sums;
    for_each_round([&](Index round, KeyValues keys) {
      const Layout seen =
          round == 0 ? rounds_[0] : only_seen(rounds_[round], step_->work, step_->mask);
      const KeyValues parts{new_gradient(keys_input, seen), new_gradient(values_input, seen)};
      builder_.kernel(
          "attention gradient",
          attention_gradient_stage(
              step_, builder_.layout_of(keys.k), brought_[queries_input].to, keys, softmax_,
              {.dy = dy.to, .dots = dots, .dq = dq, .of_keys = parts}, round == 0));
      if (round == 0) {
        sums = parts;
        return;
      }
      add_at_owners(keys_input, parts.k, sums.k);
      add_at_owners(values_input, parts.v, sums.v);
    });
    return {send_home(queries_input, dq), send_home(keys_input, sums.k),
            send_home(values_input, sums.v)};
  }

 private:
  static Index parts_of(const Layout& work) { return std::ssize(work.cuts[sequence_dim].spans); }
  bool is_ring() const { return rounds_.size() > 1; }

  LayoutPtr layout_for(AttentionInput input, const Layout& layout) const {
    return share(with_width(layout, input == values_input ? step_->value_width : step_->width));
  }
  ValueId wide_value(const Layout& layout, Index width) const {
    return builder_.value(share(with_width(layout, width)), wide_);
  }
  ValueId new_gradient(AttentionInput input, const Layout& layout) const {
    if (!context_.wants_gradient(input)) return no_value;
    return builder_.value(layout_for(input, layout), wide_);
  }

  void bring(AttentionInput input, const Layout& layout, const char* why) {
    const Tensor& tensor = context_.input(input);
    brought_[input] = builder_.move(tensor.value, layout_for(input, layout),
                                    fmt::format(fmt::runtime(why), tensor.name));
    context_.step.inputs[input].local = brought_[input].to;
  }

  // Nothing reads a block once the next has arrived, so the rounds take turns in the same memory.
  template <typename Visit>
  void for_each_round(Visit visit) {
    KeyValues keys{brought_[keys_input].to, brought_[values_input].to};
    for (Index round = 0; round < std::ssize(rounds_); ++round) {
      const auto passed_on = [&](AttentionInput input, ValueId value) {
        const char* role = input == keys_input ? "keys" : "values";
        return builder_.move_along(sequence_dim, value, layout_for(input, rounds_[round]),
                                   fmt::format("the {} to the next rank of the ring", role));
      };
      if (is_ring()) builder_.begin_round(round + 1);
      if (round > 0) keys = {passed_on(keys_input, keys.k), passed_on(values_input, keys.v)};
      visit(round, keys);
    }
    builder_.begin_round(0);
  }

  // A gradient that followed its block round the ring would be rounded at every rank. So each part
  // goes straight to the block's owner, which sends no more and rounds it once.
  void add_at_owners(AttentionInput input, ValueId part, ValueId sum) {
    if (part == no_value) return;
    const std::string name = input == keys_input ? "the keys' gradient" : "the values' gradient";
    const ValueId sent = builder_.converted(part, context_.input(input).gradient_dtype, name);
    const ValueId arrived =
        builder_.move_along(sequence_dim, sent, builder_.layout_of(sum), name + " to its owner");
    const auto add = [](const Blocks& blocks) {
      if (blocks.writes[0].size() > 0) blocks.backend.add(blocks.reads[0], blocks.writes[0]);
    };
    builder_.kernel("add up " + name, {.reads = {arrived}, .writes = {sum}, .run = add});
  }

  ValueId send_home(AttentionInput input, ValueId sum) {
    if (sum == no_value) return no_value;
    const Tensor& tensor = context_.input(input);
    const Reshard reshard = builder_.move(context_.as_gradient_of(input, sum),
                                          tensor.gradient_layout, tensor.gradient_name() + " home");
    builder_.pair(tensor.name, brought_[input], reshard);
    const bool went_round = is_ring() && input != queries_input;
    context_.step.inputs[input].early_roundings =
        builder_.roundings(reshard) + (went_round ? 1 : 0);
    return reshard.to;
  }

  // Another program may meet the keys in as many blocks as the scenario has, whatever this plan
  // does.
  void record_sums() const {
    const Index blocks =
        std::max(parts_of(*context_.work), parts_of(*context_.input(keys_input).layout));
    context_.step.ranks_per_statistic = blocks;
    context_.step.outputs[0].ranks_per_sum = blocks;
    for (Use& input : context_.step.inputs) input.ranks_per_sum = blocks;
  }

  void warn_of_imbalance() const {
    const Layout& work = step_->work;
    const Cut& own = work.cuts[sequence_dim];
    if (!context_.params()["causal"].flag() || own.has_pieces()) return;
    const Index keys = rounds_[0].shape[sequence_dim];
    const Cut zigzag = cut_anew(work.shape[sequence_dim], work.mesh, own.axes, {}, {Split::zigzag});
    const double now = imbalance_of(own, keys, step_->mask);
    const double then = imbalance_of(zigzag, keys, step_->mask);
    if (now < 1.2 * then) return;
    builder_.plan().warnings.push_back(fmt::format(
        "under the causal mask, the busiest rank has {:.2f} times the mean of the scores of {}; "
        "with a zigzag split of the sequence it would have {:.2f}",
        now, context_.input(queries_input).name, then));
  }

  StepContext context_;
  Builder& builder_;
  std::shared_ptr<const AttentionStep> step_;
  DType wide_;                  // in which the kernels add up
  std::vector<Layout> rounds_;  // of the keys
  std::array<Reshard, 3> brought_;
  Reshard sent_;
  SoftmaxValues softmax_;
};

}  // namespace

Backward lower_attention(const StepContext& context) {
  const auto lowering = std::make_shared<AttentionLowering>(context);
  lowering->forward();
  return [lowering] { return lowering->backward(); };
}

}  // namespace distop
