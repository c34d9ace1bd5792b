#include "ops/families.hpp"

namespace distop {
namespace {

// The loops are the batch, the heads and the sequence, and the two that make up the width.
constexpr int sequence_loop = 2;
constexpr int pair_loop = 3;
constexpr int half_loop = 4;

// Turns each pair by its angle, or with a sign of -1 back.
Kernel rotation(std::string name, Slot from, Slot to, int cosines, int sines, double sign) {
  const auto run = [sign](const Call& call) {
    const auto half = [](const View& view, Index which) {
      return view.narrowed(half_loop, {which, which + 1});
    };
    for (const Index own : {0, 1}) {
      map(call.backend, Formula::rotate, half(call.writes[0], own),
          {half(call.reads[0], own), half(call.reads[0], 1 - own), call.reads[1], call.reads[2]},
          {own == 0 ? -sign : sign});
    }
  };
  return {.name = std::move(name),
          .reads = {from, cosines, sines},
          .writes = {to},
          .run = run,
          .by_loops = true,
          .flops = 3};
}

Op describe_rope(const OpRequest& request) {
  const Dims& shape = request.shape(0, 4, 4);
  const double base = request.params["base"].real();
  if (base == 0) fail(Code::bad_value, "params.base", "must be above 0.");
  if (shape[3] % 2 != 0)
    request.mismatch(0, "the width is turned in pairs, so it must be even, not {}.", shape[3]);
  Op op;
  op.loops = joined(shape.slice(0, 3), {shape[3] / 2, 2});
  Operand turned = Operand::along_all(shape);
  // A cut of the width deals out whole pairs.
  turned.dims[3] = request.params["interleaved"].flag()
                       ? Access{.loops = {pair_loop, half_loop}, .dealt = 0}
                       : Access{.loops = {half_loop, pair_loop}, .dealt = 1};
  const int x = op.add(turned);
  const bool has_positions = request.inputs.size() == 2;
  if (has_positions) {
    Domain& domain = op.operands[op.add(Operand::along(op.loops, {sequence_loop}))].domain;
    domain = {.kind = Domain::index, .limit = 4 * shape[sequence_loop], .is_open = true};
  }
  const int y = op.add(turned);
  const int positions = has_positions ? x + 1 : op.add_indices(sequence_loop);
  const int pairs = op.add_indices(pair_loop);
  const int frequencies = op.add_statistic("frequencies", Operand::along(op.loops, {pair_loop}));
  const Operand angles = Operand::along(op.loops, {sequence_loop, pair_loop});
  const int cosines = op.add_statistic("cosines", angles);
  const int sines = op.add_statistic("sines", angles);
  op.forward.insert(op.forward.end(),
                    {map_kernel("frequencies", Formula::frequency, frequencies, {pairs},
                                {base, static_cast<double>(op.loops[pair_loop])}),
                     map_kernel("cosines", Formula::cosine, cosines, {positions, frequencies}),
                     map_kernel("sines", Formula::sine, sines, {positions, frequencies}),
                     rotation("turn the pairs", x, y, cosines, sines, 1)});
  op.backward = {rotation("turn dy back", grad(y), grad(x), cosines, sines, -1)};
  return op;
}

void draw_heads(Drawing& drawing) {
  const Index length = drawing.extent() + drawing.between(0, 8);
  drawing.shapes = {{drawing.between(1, 2), drawing.between(1, 4), length, 2 * drawing.extent()}};
  if (drawing.chance(30)) drawing.shapes.push_back({length});
  drawing.params["base"] = Words{"", "", "100", "500000"}[drawing.between(0, 3)];
}

}  // namespace

Family rope_ops() {
  const auto signature = [](const Params&, Index) {
    return Signature{.inputs = {"x"}, .optional_input = "positions"};
  };
  return {{.name = "rope",
           .summary = "rotary positions on [batch, heads, sequence, width], by the global index",
           .params = {{"base", ParamKind::real, "10000",
                       "pair j of position p turns by p base^(-2j/width)"},
                      {"interleaved", ParamKind::flag, "false",
                       "whether 2j pairs with 2j+1, not j with j + width/2"}},
           .signature = signature,
           .describe = describe_rope,
           .example = R"("mesh": {"cp": 2}, "inputs":
              {"x": {"shape": [1, 2, 8, 4], "spec": [null, null, "cp"], "split": "zigzag"}})",
           .reads_positions = true,
           .yields_to_plugins = true,
           .draw = draw_heads}};
}

}  // namespace distop
