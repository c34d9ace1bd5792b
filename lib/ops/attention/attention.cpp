#include "ops/attention/layouts.hpp"
#include "ops/attention/lower.hpp"
#include "ops/families.hpp"

namespace distop {
namespace {

// k has the shape of q unless it states one, and v that of k.
Dims shape_or(const OpRequest& request, int input, const Dims& otherwise) {
  return request.inputs[input].shape ? request.shape(input, 4, 4) : otherwise;
}

void require_shapes_fit(const OpRequest& request, const Dims& q, const Dims& k, const Dims& v) {
  const auto name = [&](int input) { return request.inputs[input].name; };
  if (k[0] != q[0] || k[3] != q[3]) {
    request.mismatch(
        1, "{} has shape {}, but it needs the batch and the width of {}: [{}, heads, keys, {}].",
        name(1), to_text(k), name(0), q[0], q[3]);
  }
  if (k[heads_dim] == 0 ? q[heads_dim] != 0 : q[heads_dim] % k[heads_dim] != 0) {
    request.mismatch(1,
                     "the {} of {} cannot share the {} of {} evenly. Shapes are [batch, heads, "
                     "sequence, width].",
                     counted(q[heads_dim], "head"), name(0), k[heads_dim], name(1));
  }
  if (v.slice(0, 3) != k.slice(0, 3)) {
    request.mismatch(2,
                     "{} has shape {}, but only its width may differ from that of {}, which is {}.",
                     name(2), to_text(v), name(1), to_text(k));
  }
}

// The loops are the batch, the query heads and the queries. What the operands follow of them gives
// their layouts; lower_attention() has the kernels.
Op describe_attention(const OpRequest& request) {
  const Dims& q = request.shape(0, 4, 4);
  const Dims k = shape_or(request, 1, q);
  const Dims v = shape_or(request, 2, k);
  require_shapes_fit(request, q, k, v);
  if (request.params.has("scale") && !std::isfinite(request.params["scale"].real()))
    fail(Code::bad_value, "params.scale", "must be finite.");
  const AttentionMask mask(request.params, q[sequence_dim], k[sequence_dim]);
  const Index group = q[heads_dim] / std::max<Index>(k[heads_dim], 1);

  Op op;
  op.loops = q.slice(0, 3);
  const auto add = [&](const Dims& shape) {
    Operand operand = Operand::along(op.loops, {0, heads_dim, sequence_dim, -1});
    operand.shape = shape;
    return op.add(operand);
  };
  add(q);
  for (const int keys : {add(k), add(v)}) {
    std::vector<Access>& dims = op.operands[keys].dims;
    dims[heads_dim].reach = [group](Range heads) {
      return key_heads_of(Span(heads), group).range();
    };
    dims[sequence_dim].reach = [mask](Range queries) { return mask.keys_of(queries); };
  }
  add(joined(op.loops, {v[3]}));
  return op;
}

// A window hides a key only if a query is that far from one of its own document.
std::map<std::string, bool> effects_on_attention(const Params& params,
                                                 const std::vector<Dims>& shapes) {
  if (!params.has("window")) return {};
  const Index queries = shapes[0][sequence_dim];
  const Index keys = shapes[1][sequence_dim];
  Index longest = params["causal"].flag() ? queries : std::max(queries, keys);
  if (params.has("documents") && keys > 0)
    longest = static_cast<Index>(std::ranges::max(params["documents"].numbers));
  return {{"window", params["window"].integer() < longest}};
}

std::map<std::string, std::string> advice_on_attention() {
  const std::string dropout = "Random ops cannot be judged, so leave it out.";
  const std::string mask = "Use causal, window or documents, or write the attention as steps.";
  return {{"dropout", dropout},
          {"dropout_p", dropout},
          {"mask", mask},
          {"attn_mask", mask},
          {"enable_gqa", "Key heads are shared whenever k has fewer than q."},
          {"cu_seqlens", "Give documents, as lengths: [9, 12] in place of [0, 9, 21]."},
          {"window_size", "Give window, which counts the query's own token: n + 1 for (n, n)."}};
}

void draw_attention(Drawing& drawing) {
  // Within a chain the queries are given.
  Dims& q = drawing.shapes[0];
  if (q.size() != 4 || drawing.chance(70)) {
    const Index length =
        drawing.chance(3) ? drawing.between(250, 700) : drawing.extent() + drawing.between(0, 12);
    q = {drawing.between(1, 2), drawing.between(1, 6), length, drawing.extent()};
  }
  Dims k = q;
  const Index group = drawing.between(1, 6);
  if (q[heads_dim] % group == 0) k[heads_dim] /= group;
  drawing.params["documents"] = "";
  if (drawing.chance(30)) {
    k[sequence_dim] = drawing.between(1, q[sequence_dim] + 6);
  } else if (drawing.chance(40)) {
    Words lengths;
    for (Index left = q[sequence_dim]; left > 0;) {
      const Index length = drawing.between(1, std::min(left, 1 + 2 * q[sequence_dim] / 3));
      lengths.push_back(std::to_string(length));
      left -= length;
    }
    drawing.params["documents"] = "[" + join(lengths) + "]";
  }
  Dims v = k;
  if (drawing.chance(30)) v[3] = drawing.extent();
  drawing.params["window"] =
      drawing.chance(35) ? std::to_string(drawing.between(1, 1 + q[sequence_dim] / 2)) : "";
  drawing.params["scale"] = Words{"", "", "", "1", "0.3", "-0.5"}[drawing.between(0, 5)];
  drawing.params["algorithm"] = Words{"", "\"ring\"", "\"ulysses\""}[drawing.between(0, 2)];
  drawing.shapes = {Dims(q), k, v};
}

}  // namespace

Family attention_ops() {
  return {
      {.name = "attention",
       .aliases = {"scaleddotproductattention", "sdpa"},
       .summary =
           "softmax(scale q k') v on [batch, heads, sequence, width]; k and v may have fewer heads",
       .params = {{"scale", ParamKind::real, "", "of the scores; by default 1 / sqrt(width)",
                   any_number},
                  {"causal", ParamKind::flag, "false", "whether query i sees no key j > i"},
                  {"window", ParamKind::integer, "", "query i sees no key j with |i - j| >= this",
                   1},
                  {"documents", ParamKind::lengths, "",
                   "lengths that add up to the sequence; a query sees only its own document"},
                  {"algorithm",
                   ParamKind::choice,
                   "\"gather\"",
                   "how the ranks share a cut sequence",
                   0,
                   {"gather", "ring", "ulysses"}}},
       .advice = advice_on_attention(),
       .signature = always({"q", "k", "v"}),
       .describe = describe_attention,
       .lower = lower_attention,
       .example = R"("mesh": {"cp": 2}, "params": {"causal": true, "algorithm": "ring"}, "inputs":
              {"q": {"shape": [1, 4, 16, 8], "spec": [null, null, "cp"], "split": "zigzag"},
               "k": {"shape": [1, 2, 16, 8]}})",
       .has_products = true,
       .yields_to_plugins = true,
       .effects = effects_on_attention,
       .draw = draw_attention}};
}

}  // namespace distop
