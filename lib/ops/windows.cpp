#include "ops/windows.hpp"

namespace distop {

Dims Windows::kernel() const {
  Dims shape;
  for (const Window& window : along) shape.push_back(window.kernel);
  return shape;
}

Dims read_integers(const Params& params, std::string_view name, int count) {
  const Param& param = per_dim(params, name, count);
  Dims values;
  for (int d = 0; d < count; ++d) values.push_back(param.integer(d));
  return values;
}

Windows read_windows(const Params& params, const Dims& kernel) {
  const int count = kernel.size();
  const Dims stride = params.has("stride") ? read_integers(params, "stride", count) : kernel;
  const Dims dilation = read_integers(params, "dilation", count);
  const Param& padding = per_dim(params, "padding", count);
  Windows windows;
  for (int d = 0; d < count; ++d) {
    if (kernel[d] > (Index{1} << 60) / dilation[d]) {
      fail(Code::too_large, "params.kernel_size", "the window is beyond the limit on a tensor.");
    }
    Window& window = windows.along.emplace_back(Window{kernel[d], stride[d], dilation[d]});
    if (padding.word == "same" && stride[d] != 1) {
      fail(Code::unsupported, "params.padding",
           "\"same\" needs stride 1, as in PyTorch. Give the padding as numbers.");
    }
    const Index total = padding.word == "same" ? window.reach() - 1 : 0;
    window.before = padding.word.empty() ? padding.integer(d) : total / 2;
    windows.after.push_back(padding.word.empty() ? padding.integer_after(d) : total - total / 2);
  }
  return windows;
}

Dims count_windows(const OpRequest& request, const Windows& windows, bool ceil_mode) {
  const Dims& shape = request.shape(0);
  Dims counts;
  for (int i = 0; i < windows.size(); ++i) {
    const Window& window = windows.along[i];
    const int d = shape.size() - windows.size() + i;
    const Index slack = shape[d] + window.before + windows.after[i] - window.reach();
    Index count =
        (ceil_mode ? ceil_div(slack, window.stride) : floor_div(slack, window.stride)) + 1;
    // A window may not start in the far padding.
    if (ceil_mode && (count - 1) * window.stride >= shape[d] + window.before) --count;
    if (count < 1 || shape[d] == 0) {
      request.mismatch(0,
                       "the output would be empty: dimension {} of {} has length {} with padding "
                       "[{}, {}], and the window spans {}.",
                       d, request.inputs[0].name, shape[d], window.before, windows.after[i],
                       window.reach());
    }
    counts.push_back(count);
  }
  return counts;
}

void read_through(Operand& operand, const Dims& shape, const Windows& windows, int first_loop,
                  const PadModes& modes) {
  operand.shape = shape;
  operand.dims.resize(shape.size());
  for (int i = 0; i < windows.size(); ++i) {
    const auto reach = [window = windows.along[i]](Range range) { return window.inputs_of(range); };
    const int d = shape.size() - windows.size() + i;
    operand.dims[d] = {.loops = {first_loop + i},
                       .reach = reach,
                       .padding = modes.empty() ? PadMode::zeros : modes[d]};
  }
}

namespace {

// A stencil lists every tap, and wide windows that overlap have far more of those than the tensors
// have elements. So the result, which is x or y, is then made in parts.
std::vector<View> parts_of(const View& result, const View& x, const View& y, const Dims& taps) {
  int dim = 0;
  Index parts = 1;
  for (int d = 2; d < 2 + taps.size(); ++d) {
    const Index room = std::max<Index>(1 << 20, 16 * std::max(x.shape[d], y.shape[d]));
    const Index needed = ceil_div(y.shape[d] * std::min(taps[d - 2], x.shape[d]), room);
    if (needed <= parts) continue;
    dim = d;
    parts = needed;
  }
  if (parts == 1) return {result};
  std::vector<View> all;
  const Range whole = result.range(dim);
  const Index length = ceil_div(whole.length(), parts);
  for (Index start = whole.start; start < whole.stop; start += length)
    all.push_back(result.narrowed(dim, {start, std::min(start + length, whole.stop)}));
  return all;
}

}  // namespace

void add_separable_kernels(Op& op, const std::string& name, const AddTaps& add_taps, double flops,
                           const Dims& taps) {
  const auto stencils = [add_taps](const View& x, const View& y) {
    std::vector<Stencil> all(y.shape.size());
    for (int d = 2; d < y.shape.size(); ++d) {
      for (Index output = y.origin[d]; output < y.range(d).stop; ++output) {
        all[d].add_row();
        add_taps(d, output, x.range(d), all[d]);
      }
    }
    return all;
  };
  const auto forward = [stencils, taps](const Call& call) {
    const View& x = call.reads[0];
    for (const View& y : parts_of(call.writes[0], x, call.writes[0], taps))
      resample(call.backend, x, y, stencils(x, y));
  };
  const auto backward = [stencils, taps](const Call& call) {
    const View& dy = call.reads[0];
    for (const View& dx : parts_of(call.writes[0], call.writes[0], dy, taps))
      resample(call.backend, dy, dx, transposed(stencils(dx, dy), dx));
  };
  op.forward = {
      {.name = name, .reads = {only_x}, .writes = {only_y}, .run = forward, .flops = flops}};
  op.backward = {{.name = "spread dy back",
                  .reads = {grad(only_y)},
                  .writes = {grad(only_x)},
                  .run = backward,
                  .flops = flops}};
}

ParamInfo kernel_param() {
  return {"kernel_size", ParamKind::integers, "", "the window's size", 1};
}

ParamInfo stride_param(std::string fallback) {
  const char* help =
      fallback.empty() ? "the window's step; by default its size" : "the window's step";
  return {"stride", ParamKind::integers, std::move(fallback), help, 1};
}

ParamInfo dilation_param() {
  return {"dilation", ParamKind::integers, "1", "the distance between the window's taps", 1};
}

}  // namespace distop
