#include "plan/builder.hpp"

#include <fmt/core.h>

#include "kernels/compute.hpp"
#include "layout/route.hpp"

namespace distop {
namespace {

// An average is a sum with a factor, so it travels as one.
double average_factor(const Layout& layout) {
  return layout.reduce == Reduce::avg ? static_cast<double>(layout.summands()) : 1;
}

KernelStage combine_stack(ValueId stack, ValueId result, const Move& move) {
  const auto run = [move](const Blocks& blocks) {
    const View& result_block = blocks.writes[0];
    if (!move.covers(blocks.position)) {
      return fill(blocks.backend, result_block, neutral_of(move.to().reduce));
    }
    map(blocks.backend, Formula::identity, result_block.with_dim(0), blocks.reads, {},
        move.from().reduce);
  };
  return {.reads = {stack}, .writes = {result}, .run = run};
}

}  // namespace

ValueId Builder::value(LayoutPtr layout, DType dtype) {
  plan_->world_size = std::max(plan_->world_size, layout->mesh.highest_rank() + 1);
  plan_->values.push_back({std::move(layout), dtype});
  return static_cast<ValueId>(plan_->values.size()) - 1;
}

ValueId Builder::view_of(ValueId base, LayoutPtr layout) {
  const ValueId view = value(std::move(layout), plan_->values[base].dtype);
  plan_->values[view].view_of = base;
  plan_->values[view].kept = true;
  return view;
}

void Builder::hop(ValueId from, ValueId to, Move move, const std::string& why) {
  const DType dtype = plan_->values[to].dtype;
  // A move only copies and adds, so for other reductions it stacks the summands.
  const bool stacks = move.summands() > 1 && !adds(move.from().reduce);
  const bool widens = !stacks && move.combines() && is_16_bit(dtype);
  const ValueId landing =
      stacks || widens ? value(layout_of(to), widens ? accumulator_of(dtype) : dtype) : to;
  if (stacks) plan_->values[landing].depth = move.summands();
  const KernelStage combine = stacks ? combine_stack(landing, to, move) : KernelStage{};
  pass_->push_back({why, step_, MoveStage{from, landing, std::move(move)}, round_});
  if (stacks) kernel(fmt::format("combine by {}", name_of(layout_of(from)->reduce)), combine);
  if (widens) map("round the sum", Formula::identity, to, {landing});
}

Reshard Builder::move_into(ValueId from, ValueId to, const std::string& why) {
  const Index first_stage = std::ssize(*pass_);
  const DType dtype = plan_->values[from].dtype;
  const double factor = average_factor(*layout_of(to)) / average_factor(*layout_of(from));
  std::vector<Move> moves = route(layout_of(from), layout_of(to), size_of(dtype));
  ValueId at = from;
  if (factor < 1) {  // first, so that the sum cannot overflow where the average does not
    at = value(layout_of(from), dtype);
    map("divide for the average", Formula::mul, at, {from}, {factor});
  }
  for (std::size_t i = 0; i < moves.size(); ++i) {
    const bool last = i + 1 == moves.size();
    const ValueId next = last && factor <= 1 ? to : value(moves[i].shared_to(), dtype);
    const char* action = moves[i].combines() ? "combine" : "share";
    hop(at, next, std::move(moves[i]),
        moves.size() == 1 ? why
                          : fmt::format("{} ({} of {}: {})", why, i + 1, moves.size(), action));
    at = next;
  }
  if (factor > 1) map("multiply, to be held as an average", Formula::mul, to, {at}, {factor});
  return {from, to, {first_stage, std::ssize(*pass_)}};
}

Reshard Builder::move(ValueId from, const LayoutPtr& to, const std::string& why) {
  if (same_blocks(*layout_of(from), *to)) return {from, from, {}};
  return move_into(from, value(to, plan_->values[from].dtype), why);
}

ValueId Builder::move_along(int dim, ValueId from, const LayoutPtr& to, const std::string& why) {
  const ValueId result = value(to, plan_->values[from].dtype);
  hop(from, result, Move::along(dim, layout_of(from), to), why);
  return result;
}

ValueId Builder::converted(ValueId from, DType dtype, const std::string& name) {
  if (plan_->values[from].dtype == dtype) return from;
  const ValueId result = value(layout_of(from), dtype);
  map(fmt::format("convert {} to {}", name, name_of(dtype)), Formula::identity, result, {from});
  return result;
}

void Builder::pair(std::string name, const Reshard& forward, const Reshard& backward) {
  if (forward.stages.empty() && backward.stages.empty()) return;
  for (const ValueId end : {forward.from, forward.to, backward.from, backward.to}) {
    // Other reductions are not linear moves. allclose covers them.
    if (layout_of(end)->summands() > 1 && layout_of(end)->reduce != Reduce::sum) return;
  }
  plan_->movements.push_back({std::move(name), step_, forward, backward});
}

int Builder::roundings(const Reshard& reshard) const {
  const auto averages = [&](ValueId end) { return average_factor(*layout_of(end)) > 1; };
  int count = layout_of(reshard.from)->summands() > 1 && reshard.stages.empty() ? 1 : 0;
  count += averages(reshard.from) || averages(reshard.to) ? 2 : 0;
  for (Index i = reshard.stages.start; i < reshard.stages.stop; ++i) {
    const auto* stage = std::get_if<MoveStage>(&(*pass_)[i].action);
    if (stage != nullptr && (stage->move.combines() || stage->move.from().summands() > 1)) ++count;
  }
  return count;
}

void Builder::kernel(std::string why, KernelStage stage) {
  pass_->push_back({std::move(why), step_, std::move(stage), round_});
}

void Builder::map(std::string why, Formula formula, ValueId result, std::vector<ValueId> arguments,
                  std::vector<double> constants) {
  const auto run = [formula, constants = std::move(constants)](const Blocks& blocks) {
    distop::map(blocks.backend, formula, blocks.writes[0], blocks.reads, constants);
  };
  kernel(std::move(why), {.reads = std::move(arguments), .writes = {result}, .run = run});
}

void Builder::zero(std::string why, ValueId result) {
  const auto run = [](const Blocks& blocks) { fill(blocks.backend, blocks.writes[0], 0); };
  kernel(std::move(why), {.reads = {}, .writes = {result}, .run = run});
}

}  // namespace distop
