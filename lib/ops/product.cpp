#include "ops/families.hpp"

namespace distop {
namespace {

Kernel product(std::string name, Slot result, Slot a, Slot b) {
  const auto run = [](const Call& call) {
    contract(call.backend, call.reads[0], call.reads[1], call.writes[0]);
  };
  return {.name = std::move(name),
          .reads = {a, b},
          .writes = {result},
          .run = run,
          .by_loops = true,
          .flops = 2};
}

void add_products(Op& op, int a, int b, int y) {
  op.work_loops = op.loops.size();
  op.forward = {product("multiply", y, a, b)};
  op.backward = {product("first factor's gradient", grad(a), grad(y), b),
                 product("second factor's gradient", grad(b), grad(y), a)};
}

Op describe_linear(const OpRequest& request) {
  const Params& params = request.params;
  const Dims& shape = request.shape(0, 1);
  const int out = shape.size() - 1;
  const int in = shape.size();
  const Index features = params.has("out_features") || !request.inputs[1].shape
                             ? params["out_features"].integer()
                             : request.shape(1, 2, 2)[0];
  Op op;
  op.loops = joined(shape.slice(0, out), {features, shape.back()});
  const int x = op.add(Operand::along(op.loops, joined(counting(out), {in})));
  const int w = op.add(Operand::along(op.loops, {out, in}));
  std::optional<int> b;
  if (params["bias"].flag()) b = op.add(Operand::along(op.loops, {out}));
  const int y = op.add(Operand::along(op.loops, counting(out + 1)));
  add_products(op, x, w, y);
  if (!b) return op;

  op.operands[y].rounds_twice = true;
  op.forward[0].reads.emplace_back(*b);
  op.forward[0].run = [multiply = op.forward[0].run](const Call& call) {
    multiply(call);
    if (!call.first_summand) return;
    map(call.backend, Formula::add, call.writes[0], {call.writes[0], call.reads[2]});
  };
  op.backward.push_back(map_kernel("bias gradient", Formula::identity, grad(*b), {grad(y)}));
  return op;
}

// A factor of a matmul. A vector has only the inner dimension.
struct Factor {
  Dims batch;
  bool is_matrix;
  bool inner_first;
  Index outer = 1;
  Index inner;

  Factor(const Dims& shape, bool starts_with_inner)
      : batch(shape.slice(0, shape.size() - 2)),
        is_matrix(shape.size() > 1),
        inner_first(is_matrix && starts_with_inner),
        inner(shape[shape.size() - (inner_first ? 2 : 1)]) {
    if (is_matrix) outer = shape[shape.size() - (inner_first ? 1 : 2)];
  }

  Operand operand(const Dims& extents, int outer_loop) const {
    const int inner_loop = extents.size() - 1;
    Dims loops = joined(broadcast_loops(batch, extents, extents.size() - 3), {inner_loop});
    if (is_matrix) loops.insert(loops.size() - (inner_first ? 0 : 1), outer_loop);
    return Operand::along(extents, loops);
  }
};

Op describe_matmul(const OpRequest& request) {
  const Factor a(request.shape(0, 1), request.params["transpose_a"].flag());
  const Factor b(request.shape(1, 1), !request.params["transpose_b"].flag());
  const auto batch = broadcast_shape(a.batch, b.batch);
  if (!batch || a.inner != b.inner) {
    request.mismatch(1, "cannot multiply {} by {}: {}.", to_text(request.shape(0)),
                     to_text(request.shape(1)),
                     batch ? fmt::format("the inner lengths are {} and {}", a.inner, b.inner)
                           : "the batch dimensions do not broadcast");
  }
  const int m = batch->size();
  Op op;
  op.loops = joined(*batch, {a.outer, b.outer, a.inner});
  Dims y_loops = counting(m);
  if (a.is_matrix) y_loops.push_back(m);
  if (b.is_matrix) y_loops.push_back(m + 1);
  const int first = op.add(a.operand(op.loops, m));
  const int second = op.add(b.operand(op.loops, m + 1));
  const int y = op.add(Operand::along(op.loops, y_loops));
  add_products(op, first, second, y);
  return op;
}

}  // namespace

Family product_ops() {
  return {
      {.name = "linear",
       .summary = "y = x w^T + b; work is [batch..., out, in]",
       .params = {{"out_features", ParamKind::integer, "", "y's last length; or give w a shape", 1},
                  bias_param()},
       .signature = weighted_signature,
       .describe = describe_linear,
       .example = R"("params": {"out_features": 6}, "mesh": [2],
              "inputs": {"x": {"shape": [4, 5], "placements": ["R"]}, "w": {"placements": ["S0"]}})",
       .multiplies = true},
      {.name = "matmul",
       .aliases = {"mm", "bmm"},
       .summary = "y = a b, with batch dimensions broadcast; work is [batch..., m, n, k]",
       .params = {{"transpose_a", ParamKind::flag, "false", "whether a's last two dimensions swap"},
                  {"transpose_b", ParamKind::flag, "false",
                   "whether b's last two dimensions swap"}},
       .signature = always({"a", "b"}),
       .describe = describe_matmul,
       .example = R"("mesh": [2], "inputs": {"a": {"shape": [4, 5], "placements": ["S1"]},
                                      "b": {"shape": [5, 3], "placements": ["S0"]}})",
       .multiplies = true,
       .extra_draws = 1}};
}

}  // namespace distop
