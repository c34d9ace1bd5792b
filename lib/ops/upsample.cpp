#include <cmath>

#include "ops/windows.hpp"

namespace distop {
namespace {

// Where the outputs of one dimension lie among its inputs.
struct Axis {
  Index inputs;
  Index outputs;
  double step;  // inputs per output; with `scale_factor`, not the ratio of the lengths
  bool linear;
  bool align_corners;

  // PyTorch finds the nearest input in float32, whatever the dtype, and that decides borderline
  // cases. Beyond 2^24, where float32 skips indices, we keep float64.
  Index nearest(Index output) const {
    if (outputs == inputs) return output;
    if (outputs == 2 * inputs) return output / 2;
    const double at = std::max(inputs, outputs) > 1 << 24
                          ? static_cast<double>(output) * step
                          : static_cast<float>(output) * static_cast<float>(step);
    return std::min(static_cast<Index>(at), inputs - 1);
  }

  double position(Index output) const {
    const auto at = static_cast<double>(output);
    if (!align_corners) return std::max(step * (at + 0.5) - 0.5, 0.0);
    return outputs > 1 ? static_cast<double>(inputs - 1) / static_cast<double>(outputs - 1) * at
                       : 0;
  }

  Range sources(Index output) const {
    if (!linear || outputs == inputs) return {nearest(output), nearest(output) + 1};
    const Index left = std::min(static_cast<Index>(position(output)), inputs - 1);
    return {left, std::min(left + 2, inputs)};
  }
};

Dims stated_size(const OpRequest& request, const Dims& shape) {
  const Param& size = request.params["size"];
  if (!size.list || size.count() != shape.size()) {
    return read_integers(request.params, "size", shape.size() - 2);
  }
  const Dims whole = read_integers(request.params, "size", shape.size());
  if (whole.slice(0, 2) != shape.slice(0, 2)) {
    fail(Code::shape_mismatch, "params.size", "{} changes the batch or the channels of {}.",
         to_text(whole), to_text(shape));
  }
  return whole.from(2);
}

Axis read_axis(const OpRequest& request, const Dims& shape, int d) {
  const Params& params = request.params;
  Axis axis{shape[d], 0, 0, params["mode"].word == "linear", params["align_corners"].flag()};
  if (params.has("size")) {
    axis.outputs = stated_size(request, shape)[d - 2];
    axis.step = static_cast<double>(axis.inputs) / static_cast<double>(axis.outputs);
  } else {
    const double factor = per_dim(params, "scale_factor", shape.size() - 2).real(d - 2);
    if (factor <= 0) fail(Code::bad_value, "params.scale_factor", "must be above 0.");
    const double length = std::floor(static_cast<double>(axis.inputs) * factor);
    if (length > 0x1p61) fail(Code::too_large, "params.scale_factor", "the output is too large.");
    axis.outputs = static_cast<Index>(length);
    axis.step = 1 / factor;
  }
  if (axis.inputs == 0 || axis.outputs == 0) {
    request.mismatch(0, "the output would be empty: dimension {} has length {}.", d, axis.inputs);
  }
  return axis;
}

Op describe_upsample(const OpRequest& request) {
  const Params& params = request.params;
  const Dims& shape = request.shape(0, 3, 5);
  if (params.has("size") == params.has("scale_factor")) {
    fail(params.has("size") ? Code::bad_value : Code::missing_key, "params.scale_factor",
         "give either \"scale_factor\" or \"size\".");
  }
  if (params["align_corners"].flag() && params["mode"].word != "linear") {
    fail(Code::bad_value, "params.align_corners", "can be true only with the mode \"linear\".");
  }
  Op op;
  op.loops = shape;
  Operand x = Operand::along_all(shape);
  std::vector<Axis> axes;
  for (int d = 2; d < shape.size(); ++d) {
    const Axis& axis = axes.emplace_back(read_axis(request, shape, d));
    op.loops[d] = axis.outputs;
    x.dims[d].reach = [axis](Range range) {
      return Range{axis.sources(range.start).start, axis.sources(range.stop - 1).stop};
    };
  }
  op.operands = {x, Operand::along_all(op.loops)};
  const auto add_taps = [axes](int d, Index output, Range inputs, Stencil& stencil) {
    const Axis& axis = axes[d - 2];
    const Range sources = axis.sources(output);
    const double right =
        sources.length() == 1 ? 0 : axis.position(output) - static_cast<double>(sources.start);
    stencil.add_tap(sources.start - inputs.start, 1 - right);
    if (sources.length() == 2) stencil.add_tap(sources.start + 1 - inputs.start, right);
  };
  add_separable_kernels(op, "interpolate", add_taps, 4 * static_cast<double>(axes.size()));
  return op;
}

}  // namespace

Family upsample_ops() {
  return {
      {.name = "upsample",
       .aliases = {"interpolate"},
       .summary = "x resized along its spatial dimensions, up or down",
       .params = {{"scale_factor", ParamKind::reals, "", "multiplies each length, rounding down"},
                  {"size", ParamKind::integers, "", "in place of scale_factor: y's lengths", 1},
                  {"mode",
                   ParamKind::choice,
                   "\"nearest\"",
                   "how to interpolate",
                   0,
                   {"nearest", "linear"}},
                  {"align_corners", ParamKind::flag, "false", "whether the end elements coincide"}},
       .signature = always({"x"}),
       .describe = describe_upsample,
       .example = R"("params": {"scale_factor": 1.5, "mode": "linear"},
              "inputs": {"x": {"shape": [1, 2, 7, 8], "partition": [1, 1, 2, 2]}})",
       .extra_draws = 1}};
}

}  // namespace distop
