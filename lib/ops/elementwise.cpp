#include "kernels/activations.hpp"
#include "ops/families.hpp"

namespace distop {
namespace {

constexpr const char* one_matrix = R"("inputs": {"x": {"shape": [5, 6], "partition": [2, 2]}})";

// y of x, and dx of x and dy.
Op describe_unary(const OpRequest& request, const std::string& name, Formula value,
                  Formula gradient) {
  Op op;
  op.loops = request.shape(0);
  const int x = op.add(Operand::along_all(op.loops));
  const int y = op.add(Operand::along_all(op.loops));
  op.forward = {map_kernel(name, value, y, {x})};
  op.backward = {map_kernel(name + " gradient", gradient, grad(x), {x, grad(y)})};
  return op;
}

OpInfo activation_op(const Activation& activation, int row) {
  const auto describe = [=](const OpRequest& request) {
    Op op = describe_unary(request, activation.name, {Formula::activation, row},
                           {Formula::activation_grad, row});
    if (activation.needs_positive) op.operands[only_x].domain.kind = Domain::positive;
    return op;
  };
  return {.name = activation.name,
          .summary = activation.summary,
          .signature = always({"x"}),
          .describe = describe,
          .example = one_matrix,
          .yields_to_plugins = !activation.is_of_release_1};
}

OpInfo gelu_op() {
  const auto describe = [](const OpRequest& request) {
    if (request.params["approximate"].word == "tanh")
      return describe_unary(request, "gelu", Formula::gelu_tanh, Formula::gelu_tanh_grad);
    Op op = describe_unary(request, "gelu", Formula::gelu, Formula::gelu_grad);
    op.backward_from_outputs = {map_kernel("gelu gradient", Formula::gelu_grad_from_y, grad(only_x),
                                           {only_x, only_y, grad(only_y)})};
    return op;
  };
  const Words forms = {"none", "tanh"};
  return {.name = "gelu",
          .summary = "x times the normal distribution's share below it",
          .params = {{"approximate", ParamKind::choice, "\"none\"", "none is the exact (erf) form",
                      0, forms}},
          .signature = always({"x"}),
          .describe = describe,
          .example = one_matrix};
}

OpInfo scale_op() {
  const auto describe = [](const OpRequest& request) {
    const double factor = request.params["factor"].real();
    Op op;
    op.loops = request.shape(0);
    const int x = op.add(Operand::along_all(op.loops));
    const int y = op.add(Operand::along_all(op.loops));
    if (!std::isfinite(factor)) fail(Code::bad_value, "params.factor", "must be finite.");
    op.forward = {map_kernel("scale", Formula::mul, y, {x}, {factor})};
    op.backward = {map_kernel("scale dy", Formula::mul, grad(x), {grad(y)}, {factor})};
    return op;
  };
  const auto draw = [](Drawing& drawing) {
    drawing.params["factor"] =
        fmt::format("{}", static_cast<double>(drawing.between(-40, 40)) / 10);
  };
  return {.name = "scale",
          .summary = "y = factor * x",
          .params = {{"factor", ParamKind::real, "", "what x is multiplied by", any_number}},
          .signature = always({"x"}),
          .describe = describe,
          .example = fmt::format(R"("params": {{"factor": 0.125}}, {})", one_matrix),
          .yields_to_plugins = true,
          .draw = draw};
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

// The loops, the inputs and the output of an op whose inputs broadcast. One that has no shape gets
// that of input `main`.
Op broadcasting(const OpRequest& request, int main) {
  std::vector<Dims> shapes;
  Op op;
  op.loops = request.shape(main);
  for (int i = 0; i < std::ssize(request.inputs); ++i) {
    shapes.push_back(request.shape(request.inputs[i].shape ? i : main));
    const auto both = broadcast_shape(op.loops, shapes[i]);
    if (!both)
      request.mismatch(i, "shapes {} and {} do not broadcast.", to_text(op.loops),
                       to_text(shapes[i]));
    op.loops = *both;
  }
  shapes.push_back(op.loops);
  for (const Dims& shape : shapes)
    op.add(Operand::along(op.loops, broadcast_loops(shape, op.loops, op.loops.size())));
  return op;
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
  Domain::Kind b_domain = Domain::real;
  bool yields_to_plugins = false;
};

OpInfo binary_op(const Binary& row) {
  const auto describe = [row](const OpRequest& request) {
    Op op = broadcasting(request, Binary::a);
    op.operands[Binary::b].domain.kind = row.b_domain;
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
      .masks = row.masks,
      .yields_to_plugins = row.yields_to_plugins};
}

Op describe_where(const OpRequest& request) {
  constexpr int condition = 0;
  constexpr int a = 1;
  constexpr int b = 2;
  constexpr int y = 3;
  Op op = broadcasting(request, request.inputs[a].shape ? a : condition);
  op.operands[condition].domain.kind = Domain::mask;
  op.forward = {map_kernel("choose", Formula::where, y, {a, condition, b})};
  op.backward = {
      map_kernel("dy where it holds", Formula::where, grad(a), {grad(y), condition}, {0}),
      map_kernel("dy elsewhere", Formula::unless, grad(b), {grad(y), condition})};
  return op;
}

OpInfo where_op() {
  return {.name = "where",
          .summary = "a where the condition holds, and b elsewhere, broadcast",
          .signature = always({"condition", "a", "b"}),
          .describe = describe_where,
          .example = R"("inputs": {"condition": {"shape": [5, 1]},
              "a": {"shape": [5, 6], "partition": [2, 2]}, "b": {"shape": [], "fill": 0}})",
          .takes = Takes::anything,
          .masks = Masks::stay,
          .yields_to_plugins = true};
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
                 .db = map_kernel("dy times the other", Formula::mul, grad(b), {dy, a})}),
      binary_op({.name = "sub",
                 .summary = "y = a - b, broadcast",
                 .value = Formula::sub,
                 .da = map_kernel("pass dy on", Formula::identity, grad(a), {dy}),
                 .db = map_kernel("negate dy", Formula::mul, grad(b), {dy}, {-1}),
                 .takes = Takes::numbers,
                 .yields_to_plugins = true}),
      binary_op({.name = "div",
                 .summary = "y = a / b, broadcast",
                 .value = Formula::div,
                 .da = map_kernel("dy over b", Formula::div, grad(a), {dy, b}),
                 .db = map_kernel("divisor's gradient", Formula::divisor_grad, grad(b), {a, b, dy}),
                 .b_domain = Domain::positive,
                 .yields_to_plugins = true}),
      where_op(),
      scale_op(),
      gelu_op()};
  int row = 0;
  for_each_activation<double>([&](const Activation& activation, auto, auto) {
    family.push_back(activation_op(activation, row));
    ++row;
  });
  family.push_back(cast_op());
  return family;
}

}  // namespace distop
