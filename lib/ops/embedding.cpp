#include "ops/families.hpp"

namespace distop {
namespace {

// The row that gets no gradient, or -1.
Index padding_row(const Params& params, Index rows) {
  if (!params.has("padding_idx")) return -1;
  const Index row = params["padding_idx"].integer();
  if (row < -rows || row >= rows) {
    fail(Code::bad_value, "params.padding_idx", "{} is out of range for a table of {}.", row,
         counted(rows, "row"));
  }
  return row < 0 ? row + rows : row;
}

// It is a product with one-hot ids, so y is a sum over the vocabulary: a rank gives the rows that
// it holds, and zeros for the others.
Op describe_embedding(const OpRequest& request) {
  const Dims& tokens = request.shape(0, 0, max_tensor_dims - 1);
  const Dims& table = request.shape(1, 2, 2);
  const int vocabulary = tokens.size();
  const int width = vocabulary + 1;
  const Index padding = padding_row(request.params, table[0]);
  Op op;
  op.loops = joined(tokens, table);
  op.work_loops = op.loops.size();
  const int ids = op.add(Operand::along(op.loops, counting(vocabulary)));
  const int w = op.add(Operand::along(op.loops, {vocabulary, width}));
  const int y = op.add(Operand::along(op.loops, joined(counting(vocabulary), {width})));
  op.operands[ids].domain = Domain::indices_below(table[0]);
  if (padding >= 0) op.operands[ids].domain.ignored = padding;  // so that drawn ids have it
  const int indices = op.add_indices(vocabulary);
  const auto forward = [](const Call& call) {
    lookup(call.backend, Pass::forward,
           {.table = call.reads[2],
            .indices = call.reads[1],
            .ids = call.reads[0],
            .y = call.writes[0]});
  };
  const auto backward = [frozen = static_cast<double>(padding)](const Call& call) {
    lookup(call.backend, Pass::backward_weights,
           {.table = call.writes[0],
            .indices = call.reads[1],
            .ids = call.reads[0],
            .y = call.reads[2],
            .frozen = frozen});
  };
  op.forward.push_back(
      {.name = "look up", .reads = {ids, indices, w}, .writes = {y}, .run = forward, .flops = 0});
  op.backward = {{.name = "add dy to its rows",
                  .reads = {ids, indices, grad(y)},
                  .writes = {grad(w)},
                  .run = backward,
                  .flops = 0}};
  return op;
}

void draw_table(Drawing& drawing) {
  const Index rows = drawing.extent() + drawing.between(0, 9);
  drawing.shapes.push_back({rows, drawing.extent()});
  drawing.params["padding_idx"] =
      drawing.chance(35) ? std::to_string(drawing.between(-rows, rows - 1)) : "";
}

}  // namespace

Family embedding_ops() {
  return {
      {.name = "embedding",
       .summary = "the rows of w that the ids name; a cut vocabulary leaves y partial",
       .params = {{"padding_idx", ParamKind::integer, "", "a row that gets no gradient",
                   any_number}},
       .signature = always_as(with_weights({"ids", "w"})),
       .describe = describe_embedding,
       .example =
           R"("inputs": {"ids": {"shape": [2, 5]}, "w": {"shape": [11, 4], "partition": [3, 1]}})",
       .yields_to_plugins = true,
       .draw = draw_table}};
}

}  // namespace distop
