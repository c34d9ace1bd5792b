#include "ops/families.hpp"

namespace distop {
namespace {

Op describe_repartition(const OpRequest& request) {
  Op op;
  op.loops = request.shape(0);
  op.operands.assign(2, Operand::along_all(op.loops));
  return op;
}

// With no kernel in between, x goes straight to y's layout.
Backward lower_repartition(const StepContext& context) {
  Builder& builder = context.builder;
  const Tensor& x = context.input();
  Tensor& y = context.output();
  y.value = builder.value(y.layout, y.dtype);
  const Reshard forward =
      builder.move_into(x.value, y.value, fmt::format("{} to the layout of {}", x.name, y.name));
  context.step.outputs[0].early_roundings = builder.roundings(forward);
  return [context, forward, &x, &y] {
    const ValueId dy = context.as_gradient_of(0, y.gradient);
    const Reshard backward =
        context.builder.move_into(dy, context.builder.value(x.gradient_layout, x.gradient_dtype),
                                  fmt::format("d{} to the layout of d{}", y.name, x.name));
    context.builder.pair(x.name, forward, backward);
    context.step.inputs[0].early_roundings = context.builder.roundings(backward);
    return std::vector{backward.to};
  };
}

}  // namespace

Family repartition_ops() {
  return {{.name = "repartition",
           .aliases = {"reshard", "redistribute", "transpose"},  // the last is DistDL's
           .summary = "y = x in another layout: scatter, gather, all-to-all and every reshard",
           .signature = always({"x"}),
           .describe = describe_repartition,
           .lower = lower_repartition,
           .example = R"("inputs": {"x": {"shape": [6, 8], "partition": [2, 1]}},
              "outputs": {"y": {"partition": [1, 4]}})",
           .takes = Takes::anything,
           .masks = Masks::stay,
           .extra_draws = 1}};
}

}  // namespace distop
