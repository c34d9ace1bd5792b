#include "ops/families.hpp"

namespace distop {
namespace {

OpInfo activation_op(const std::string& name, std::string summary, int row) {
  const auto describe = [=](const OpRequest& request) {
    Op op;
    op.loops = request.shape(0);
    const int x = op.add(Operand::along_all(op.loops));
    const int y = op.add(Operand::along_all(op.loops));
    op.forward = {map_kernel(name, {Formula::activation, row}, y, {x})};
    op.backward = {
        map_kernel(name + " gradient", {Formula::activation_grad, row}, grad(x), {x, grad(y)})};
    return op;
  };
  return {.name = name,
          .summary = std::move(summary),
          .signature = always({"x"}),
          .describe = describe,
          .example = R"("inputs": {"x": {"shape": [5, 6], "partition": [2, 2]}})"};
}

Op describe_cast(const OpRequest& request) {
  Op op;
  op.loops = request.shape(0);
  const int x = op.add(Operand::along_all(op.loops));
  const int y = op.add(Operand::along_all(op.loops));
  const auto* name = std::ranges::find(dtype_names, request.params["dtype"].word);
  op.operands[y].dtype = static_cast<DType>(name - dtype_names.begin());
  op.forward = {map_kernel("convert", Formula::identity, y, {x})};
  op.backward = {map_kernel("convert dy back", Formula::identity, grad(x), {grad(y)})};
  return op;
}

OpInfo cast_op() {
  const Words floats = {"float32", "float64", "float16", "bfloat16"};
  return {.name = "cast",
          .summary = "x rounded to a floating-point dtype",
          .params = {{"dtype", ParamKind::choice, "", "that of y", 0, floats}},
          .signature = always({"x"}),
          .describe = describe_cast,
          .example = R"("params": {"dtype": "bfloat16"},
              "inputs": {"x": {"shape": [5, 6], "partition": [2, 2]}})",
          .takes = Takes::anything,
          .masks = Masks::stay,
          .yields_to_plugins = true};
}

// An op on two inputs that broadcast.
struct Binary {
  static constexpr int a = 0;
  static constexpr int b = 1;
  static constexpr int y = 2;

  std::string name;
  std::string summary;
  Formula value;  // of a and b
  Kernel da;
  Kernel db;
  Takes takes = Takes::floats;
  Masks masks = Masks::spoil;
};

OpInfo binary_op(const Binary& row) {
  const auto describe = [row](const OpRequest& request) {
    const Dims& a = request.shape(0);
    const Dims& b = request.inputs[1].shape ? request.shape(1) : a;
    const auto shape = broadcast_shape(a, b);
    if (!shape) request.mismatch(1, "shapes {} and {} do not broadcast.", to_text(a), to_text(b));
    Op op;
    op.loops = *shape;
    for (const Dims& operand : {a, b, op.loops}) {
      op.add(Operand::along(op.loops, broadcast_loops(operand, op.loops, op.loops.size())));
    }
    op.forward = {map_kernel(row.name, row.value, Binary::y, {Binary::a, Binary::b})};
    op.backward = {row.da, row.db};
    return op;
  };
  return {
      .name = row.name,
      .summary = row.summary,
      .signature = always({"a", "b"}),
      .describe = describe,
      .example = R"("inputs": {"a": {"shape": [5, 6], "partition": [2, 2]}, "b": {"shape": [6]}})",
      .takes = row.takes,
      .masks = row.masks};
}

}  // namespace

Family elementwise_ops() {
  constexpr int a = Binary::a;
  constexpr int b = Binary::b;
  const Slot dy = grad(Binary::y);
  Family family = {
      binary_op({.name = "add",
                 .summary = "y = a + b, broadcast",
                 .value = Formula::add,
                 .da = map_kernel("pass dy on", Formula::identity, grad(a), {dy}),
                 .db = map_kernel("pass dy on", Formula::identity, grad(b), {dy}),
                 .takes = Takes::numbers,
                 .masks = Masks::stay}),
      binary_op({.name = "mul",
                 .summary = "y = a * b, broadcast",
                 .value = Formula::mul,
                 .da = map_kernel("dy times the other", Formula::mul, grad(a), {dy, b}),
                 .db = map_kernel("dy times the other", Formula::mul, grad(b), {dy, a})})};
  int row = 0;
  for_each_activation([&](const char* name, const char* summary, auto, auto) {
    family.push_back(activation_op(name, summary, row));
    ++row;
  });
  family.push_back(cast_op());
  return family;
}

}  // namespace distop
