#include "ops/families.hpp"

namespace distop {
namespace {

Op describe(const OpRequest& request) {
  Op op;
  op.loops = request.shape(0);
  op.operands.assign(2, Operand::along(op.loops, counting(op.loops.size())));
  return op;
}

// With no kernel in between, x goes straight to y's layout.
Backward lower(const Site& site) {
  Builder& builder = site.builder;
  const Tensor& x = site.input();
  Tensor& y = site.output();
  y.value = builder.value(y.layout);
  const Leg forward =
      builder.move_into(x.value, y.value, fmt::format("{} to the layout of {}", x.name, y.name));
  site.step.outputs[0].early_roundings = builder.roundings(forward);
  return [site, forward, &x, &y] {
    const Leg backward =
        site.builder.move_into(y.gradient, site.builder.value(x.gradient_layout),
                               fmt::format("d{} to the layout of d{}", y.name, x.name));
    site.builder.pair(x.name, forward, backward);
    site.step.inputs[0].early_roundings = site.builder.roundings(backward);
    return std::vector{backward.to};
  };
}

}  // namespace

Family repartition_ops() {
  return {{"repartition",
           "y = x in another layout: scatter, gather, all-to-all and every reshard",
           {},
           always({"x"}),
           describe,
           R"("inputs": {"x": {"shape": [6, 8], "partition": [2, 1]}},
              "outputs": {"y": {"partition": [1, 4]}})",
           true,
           lower}};
}

}  // namespace distop
