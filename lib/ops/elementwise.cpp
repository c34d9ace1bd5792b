#include "ops/families.hpp"

namespace distop {
namespace {

OpInfo unary(const std::string& name, std::string summary, Formula forward, Formula backward) {
  const auto describe = [=](const OpRequest& request) {
    Op op;
    op.loops = request.shape(0);
    op.operands.assign(2, Operand::along(op.loops, counting(op.loops.size())));
    op.forward = {map_kernel(name, forward, 1, {0})};
    op.backward = {map_kernel(name + " gradient", backward, grad(0), {0, grad(1)})};
    return op;
  };
  return {name,     std::move(summary),
          {},       always({"x"}),
          describe, R"("inputs": {"x": {"shape": [5, 6], "partition": [2, 2]}})"};
}

OpInfo binary(const std::string& name, std::string summary, Formula formula) {
  const auto describe = [=](const OpRequest& request) {
    const Dims& a = request.shape(0);
    const Dims& b = request.inputs[1].shape ? request.shape(1) : a;
    const auto shape = broadcast_shape(a, b);
    if (!shape) request.mismatch(1, "shapes {} and {} do not broadcast.", to_text(a), to_text(b));
    Op op;
    op.loops = *shape;
    for (const Dims& operand : {a, b, op.loops}) {
      op.add(Operand::along(op.loops, broadcast_loops(operand, op.loops, op.loops.size())));
    }
    op.forward = {map_kernel(name, formula, 2, {0, 1})};
    for (const int i : {0, 1}) {
      op.backward.push_back(
          formula == Formula::add
              ? map_kernel("pass dy on", Formula::identity, grad(i), {grad(2)})
              : map_kernel("dy times the other", formula, grad(i), {grad(2), 1 - i}));
    }
    return op;
  };
  return {name,
          std::move(summary),
          {},
          always({"a", "b"}),
          describe,
          R"("inputs": {"a": {"shape": [5, 6], "partition": [2, 2]}, "b": {"shape": [6]}})",
          formula == Formula::add};
}

}  // namespace

Family elementwise_ops() {
  return {binary("add", "y = a + b, broadcast", Formula::add),
          binary("mul", "y = a * b, broadcast", Formula::mul),
          unary("relu", "y = max(x, 0)", Formula::relu, Formula::relu_grad),
          unary("gelu", "the exact (erf) form", Formula::gelu, Formula::gelu_grad),
          unary("tanh", "the hyperbolic tangent", Formula::tanh, Formula::tanh_grad)};
}

}  // namespace distop
