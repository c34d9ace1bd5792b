#include "plan/lower.hpp"

#include "plan/halos.hpp"
#include "plan/infer.hpp"
#include "plan/kernel_stage.hpp"
#include "plan/op_info.hpp"

namespace distop {
namespace {

bool has_reach(const Operand& operand) {
  return std::ranges::any_of(operand.dims, [](const Access& a) { return a.reach != nullptr; });
}

class Lowering {
 public:
  explicit Lowering(const StepContext& context)
      : context_(context),
        work_(work_of_kernels(*context.op, context.work)),
        inputs_(static_cast<int>(context.step.inputs.size())),
        outputs_(static_cast<int>(context.step.outputs.size())),
        reshards_(inputs_ + outputs_),
        values_(context.op->operands.size(), no_value),
        gradients_(values_),
        overlaps_(values_.size()) {
    for (const Operand& operand : context.op->operands) {
      const Layout usual = touched_layout(*work_, operand);
      touched_.push_back(share(operand.arrangement ? operand.arrangement->as_read(usual) : usual));
    }
    for (int i = 0; i < inputs_ + outputs_; ++i) use_of(i)->touched = touched_[i];
  }

  void forward() {
    for (int i = 0; i < inputs_; ++i) bring_input(i);
    for (const Kernel& kernel : context_.op->forward) run(kernel);
    for (int i = 0; i < outputs_; ++i) {
      Tensor& tensor = context_.output(i);
      const Reshard reshard = context_.builder.move(made_output(i), tensor.layout,
                                                    tensor.name + " to where it is asked for");
      reshards_[inputs_ + i] = reshard;
      tensor.value = reshard.to;
      context_.step.outputs[i].early_roundings = roundings(inputs_ + i, reshard);
    }
  }

  std::vector<ValueId> backward() {
    fused_.clear();
    for (int i = 0; i < outputs_; ++i) bring_gradient(i);
    for (const Kernel* kernel : needed_kernels()) run(*kernel);
    std::vector<ValueId> results(inputs_, no_value);
    for (int i = 0; i < inputs_; ++i) {
      if (!context_.wants_gradient(i)) continue;
      const Tensor& tensor = context_.input(i);
      const char* what = has_reach(operand(i)) ? "{}: halos back to their owners" : "{} home";
      const Reshard reshard = context_.builder.move(
          context_.as_gradient_of(i, written(grad(i))), tensor.gradient_layout,
          fmt::format(fmt::runtime(what), tensor.gradient_name()));
      context_.builder.pair(tensor.name, reshards_[i], reshard);
      context_.step.inputs[i].early_roundings = roundings(i, reshard);
      results[i] = reshard.to;
    }
    return results;
  }

 private:
  const Operand& operand(int index) const { return context_.op->operands[index]; }
  const std::string& op_name() const { return context_.step.request->op->name; }
  int roundings(int index, const Reshard& reshard) const {
    return context_.builder.roundings(reshard) + (operand(index).rounds_twice ? 1 : 0);
  }

  void bring_input(int i) {
    Tensor& tensor = context_.input(i);
    const char* what = has_reach(operand(i)) ? "{}: the range that each rank's part of {} reads"
                                             : "{} to the layout that {} needs";
    reshards_[i] = context_.builder.move(tensor.value, touched_[i],
                                         fmt::format(fmt::runtime(what), tensor.name, op_name()));
    values_[i] = reshards_[i].to;
    context_.step.inputs[i].local = values_[i];
    if (has_reach(operand(i)) && !context_.step.request->work) record_reach(tensor, i);
  }

  void record_reach(Tensor& tensor, int i) const {
    std::shared_ptr<const Reach>& reach = context_.step.inputs[i].reach;
    if (!slides_along_pieces(*tensor.layout, *context_.work, operand(i))) {
      reach = std::make_shared<const Reach>(Reach{.needs = reached_layout(*work_, operand(i)),
                                                  .work = *work_,
                                                  .direct = Move(tensor.layout, touched_[i]),
                                                  .wrapped = wrapped_dims(operand(i))});
    }
    if (!tensor.halo_widths.empty()) return;
    // On another mesh, what travels are whole blocks and not the rims of blocks.
    const bool has_halos = tensor.layout->mesh == work_->mesh;
    if (reach && (has_halos || !tensor.reach)) tensor.reach = reach;
    if (!has_halos) return;
    tensor.halo_widths = reach ? widths_of_halos(*tensor.layout, reach->needs)
                               : widths_of_windows(*tensor.layout, operand(i));
  }

  ValueId made_output(int i) {
    const std::optional<int> statistic = operand(inputs_ + i).statistic;
    if (!statistic) return written(inputs_ + i);
    const Tensor& tensor = context_.output(i);
    const bool serves_both =
        tensor.differentiable && same_blocks(*tensor.layout, *touched_[inputs_ + i]);
    const ValueId value = serves_both ? read(*statistic) : written(*statistic);
    // A copy, since the backward pass still needs the statistic when the checks overwrite tensors.
    const ValueId copy = context_.builder.value(context_.builder.layout_of(value), tensor.dtype);
    context_.builder.map("store " + tensor.name, Formula::identity, copy, {value});
    return copy;
  }

  void bring_gradient(int i) {
    const Tensor& tensor = context_.output(i);
    if (!tensor.differentiable) return;
    const Reshard reshard =
        context_.builder.move(tensor.gradient, touched_[inputs_ + i],
                              fmt::format("d{} to where {} ran", tensor.name, op_name()));
    context_.builder.pair(tensor.name, reshards_[inputs_ + i], reshard);
    gradients_[inputs_ + i] = reshard.to;
  }

  // Those backward kernels that lead to a gradient which is wanted.
  std::vector<const Kernel*> needed_kernels() const {
    std::vector<bool> needed(values_.size());
    for (int i = 0; i < inputs_; ++i) needed[i] = context_.wants_gradient(i);
    std::vector<const Kernel*> kernels;
    const Op& op = *context_.op;
    const bool reads_outputs = !op.backward_from_outputs.empty() &&
                               !is_16_bit(context_.step.dtype) &&
                               !context_.builder.plan().source->tolerance.needs_float64();
    const std::vector<Kernel>& all = reads_outputs ? op.backward_from_outputs : op.backward;
    for (auto kernel = all.rbegin(); kernel != all.rend(); ++kernel) {
      if (std::ranges::none_of(kernel->writes, [&](Slot s) { return needed[s.operand]; })) continue;
      kernels.push_back(&*kernel);
      for (const Slot slot : kernel->reads) {
        if (slot.operand >= inputs_ + outputs_) needed[slot.operand] = true;
      }
    }
    std::ranges::reverse(kernels);
    return kernels;
  }

  ValueId& value_in(Slot slot) { return (slot.gradient ? gradients_ : values_)[slot.operand]; }

  ValueId written(Slot slot) {
    DISTOP_ASSERT(value_in(slot) != no_value,
                  fmt::format("no kernel of {} has written {}operand {}", op_name(),
                              slot.gradient ? "the gradient of " : "", slot.operand));
    return value_in(slot);
  }

  // A kernel gets the summands of a statistic or an output combined.
  ValueId read(Slot slot) {
    if (slot.gradient) return written(slot);
    const Operand& own = operand(slot.operand);
    const std::string name = own.name.empty() ? "result" : own.name;
    const LayoutPtr& wanted = touched_[slot.operand];
    Builder& builder = context_.builder;
    const ValueId made = written(slot);
    if (overlaps_[slot.operand]) {
      overlaps_[slot.operand] = false;
      value_in(slot) = builder.value(wanted, dtype_of(slot));
      builder.move_into(made, value_in(slot), "add up the " + name);
    } else {
      const char* action = builder.layout_of(made)->summands() > 1 ? "all-reduce" : "move";
      value_in(slot) = builder.move(made, wanted, fmt::format("{} the {}", action, name)).to;
    }
    return value_in(slot);
  }

  Layout blocks_written(Slot slot) const {
    const Operand& own = operand(slot.operand);
    if (!own.arrangement) return *touched_[slot.operand];
    return own.arrangement->as_written(touched_layout(*work_, own));
  }

  void run(const Kernel& kernel) {
    BoundKernel bound{.kernel = &kernel, .reads = {}, .writes = {}};
    for (const Slot slot : kernel.reads) bound.reads.push_back(read(slot));
    for (const Slot slot : kernel.writes) {
      const Layout made = as_written(blocks_written(slot), *work_, *context_.op, kernel, slot);
      bound.writes.push_back(context_.builder.value(share(made), dtype_of(slot)));
      value_in(slot) = bound.writes.back();
      if (const auto& arranged = operand(slot.operand).arrangement) {
        const int d = arranged->dim;
        overlaps_[slot.operand] = coverage_of(made.cuts[d], made.shape[d]).overlaps;
      }
      record_sum(kernel, slot, made);
    }
    std::vector<Stage>& stages = context_.builder.stages();
    const bool fuses = kernel.map && !kernel.reads.empty();
    if (fuses && !fused_.empty() && fused_until_ == stages.size()) {
      stages.pop_back();
    } else {
      fused_.clear();
    }
    fused_.push_back(std::move(bound));
    const LayoutPtr& made = context_.builder.layout_of(fused_[0].writes[0]);
    context_.builder.kernel(name_of(fused_), stage_of(fused_, context_.op, work_, made));
    fused_until_ = fuses ? stages.size() : 0;
  }

  // What the bounds need to know of the sum that a kernel forms.
  void record_sum(const Kernel& kernel, Slot slot, const Layout& made) const {
    Index ranks = std::max(made.summands(), stated_parts(kernel, slot));
    Use* use = use_of(slot);
    for (int i = 0; i < outputs_; ++i) {
      if (operand(inputs_ + i).statistic == slot.operand) use = use_of(inputs_ + i);
    }
    if (use != nullptr) {
      use->longest_sum = longest_sum(kernel, slot);
      use->ranks_per_sum = ranks;
    }
    if (use_of(slot) != nullptr) return;
    if (const auto& arranged = operand(slot.operand).arrangement) {
      const Cut& cut = made.cuts[arranged->dim];
      if (overlaps_[slot.operand] || cut.spans != touched_[slot.operand]->cuts[arranged->dim].spans)
        ranks *= std::ssize(cut.spans);
    }
    context_.step.ranks_per_statistic = std::max(context_.step.ranks_per_statistic, ranks);
  }

  // Null unless the slot is an output or an input's gradient.
  Use* use_of(Slot slot) const {
    if (slot.operand < inputs_) return &context_.step.inputs[slot.operand];
    if (slot.operand < inputs_ + outputs_) return &context_.step.outputs[slot.operand - inputs_];
    return nullptr;
  }

  DType dtype_of(Slot slot) const {
    if (slot.gradient && slot.operand < inputs_) return context_.dtype_of_part(slot.operand);
    if (const Use* use = use_of(slot)) return context_.builder.plan().tensors[use->tensor].dtype;
    return operand(slot.operand).dtype.value_or(context_.step.dtype);
  }

  bool walks(Slot slot, Index loop) const { return operand(slot.operand).has_loop(loop); }

  // Into how many parts the scenario's layouts cut a kernel's sums. Another program may leave an
  // operand where it is, while this plan moves it.
  Index stated_parts(const Kernel& kernel, Slot result) const {
    Index most = 1;
    for (const Slot slot : kernel.reads) {
      const Use* use = use_of(slot);
      if (use == nullptr) continue;
      const Layout& layout = *context_.builder.plan().tensors[use->tensor].layout;
      Index parts = slot.gradient ? 1 : layout.summands();
      for (int d = 0; d < layout.shape.size(); ++d) {
        const Dims& loops = operand(slot.operand).dims[d].loops;
        if (!loops.empty() && !walks(result, loops[0])) parts *= std::ssize(layout.cuts[d].spans);
      }
      most = std::max(most, parts);
    }
    return most;
  }

  // A kernel sums over the loops that its result lacks, and over a window's taps, which are
  // dimensions that no loop walks.
  double longest_sum(const Kernel& kernel, Slot result) const {
    double terms = 1;
    for (const Index loop : loops_of(kernel, *context_.op)) {
      if (walks(result, loop)) continue;
      terms *= static_cast<double>(work_->cuts[loop].longest());
    }
    for (const Slot slot : kernel.reads) {
      const Operand& read = operand(slot.operand);
      for (int d = 0; d < read.shape.size(); ++d) {
        if (read.dims[d].loops.empty()) terms *= static_cast<double>(read.shape[d]);
      }
    }
    return terms;
  }

  StepContext context_;
  LayoutPtr work_;
  int inputs_;
  int outputs_;
  std::vector<LayoutPtr> touched_;  // these five by operand
  std::vector<Reshard> reshards_;
  std::vector<ValueId> values_;
  std::vector<ValueId> gradients_;
  std::vector<bool> overlaps_;      // a statistic's blocks are still to be added up
  std::vector<BoundKernel> fused_;  // the kernels of the latest stage
  std::size_t fused_until_ = 0;     // how many stages the pass had then; 0 if no more may join
};

}  // namespace

Backward lower_described(const StepContext& context) {
  const auto lowering = std::make_shared<Lowering>(context);
  lowering->forward();
  return [lowering] { return lowering->backward(); };
}

}  // namespace distop
