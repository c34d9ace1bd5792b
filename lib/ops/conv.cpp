#include "ops/windows.hpp"

// Convolution, and its transpose: the same three passes with the roles of x and y swapped.
namespace distop {
namespace {

constexpr int batch_loop = 0;
constexpr int out_loop = 1;
constexpr int in_loop = 2;
constexpr int first_space_loop = 3;

struct Geometry {
  bool transposed;
  Dims x_shape;
  Index groups;
  Index out_channels;
  Windows windows;
  PadModes modes;

  int group_loop() const { return first_space_loop + windows.size(); }
  Access channels(Index loop) const {
    return groups > 1 ? Access{.loops = {group_loop(), loop}, .dealt = 0} : Access{{loop}};
  }
};

Geometry read_geometry(const OpRequest& request, bool transposed) {
  const Params& params = request.params;
  const Dims& x = request.shape(0, 3, 5);
  const Index groups = params["groups"].integer();
  // Where w has a shape, it stands in for the parameters that are left out.
  const bool has_w = request.inputs[1].shape.has_value();
  const Dims w = has_w ? request.shape(1, x.size(), x.size()) : Dims{};
  if (has_w && volume(w) == 0) request.mismatch(1, "the weights {} are empty.", to_text(w));
  Index out_channels = transposed ? w[1] * groups : w[0];
  if (!has_w || params.has("out_channels")) out_channels = params["out_channels"].integer();
  const Dims kernel = has_w && !params.has("kernel_size")
                          ? w.from(2)
                          : read_integers(params, "kernel_size", x.size() - 2);
  if (x[1] % groups != 0 || out_channels % groups != 0 || x[1] == 0) {
    request.mismatch(0, "{} input and {} output channels cannot be dealt into {}.", x[1],
                     out_channels, counted(groups, "group"));
  }
  return {transposed,
          x,
          groups,
          out_channels,
          read_windows(params, kernel),
          pad_modes_of(params, x.size(), x.size() - 2)};
}

Dims transposed_lengths(const OpRequest& request, const Windows& windows) {
  const Dims extra = read_integers(request.params, "output_padding", windows.size());
  Dims lengths;
  for (int i = 0; i < windows.size(); ++i) {
    const Window& window = windows.along[i];
    const Index length = request.shape(0)[i + 2];
    if (extra[i] >= std::max(window.stride, window.dilation)) {
      fail(Code::bad_value, "params.output_padding",
           "must be less than the stride or the dilation.");
    }
    if (length > (Index{1} << 61) / window.stride) {
      fail(Code::too_large, "params.stride", "the output is beyond the limit on a tensor.");
    }
    lengths.push_back(window.inputs_of({0, length}).stop - windows.after[i] + extra[i]);
    if (lengths[i] < 1 || length == 0) {
      request.mismatch(0, "the output would be empty along dimension {}.", i + 2);
    }
  }
  return lengths;
}

// Runs one pass on this rank's blocks. A rim that is not zero is laid out in a copy of x first.
void run_pass(const Geometry& geometry, const Call& call, ConvCall conv) {
  conv.windows = geometry.windows.along;
  conv.groups = geometry.groups > 1 ? call.loops.shape()[geometry.group_loop()] : 1;
  if (geometry.transposed) {
    std::swap(conv.x, conv.y);
    if (conv.pass != Pass::backward_weights) {
      conv.pass = conv.pass == Pass::forward ? Pass::backward_data : Pass::forward;
    }
  }
  if (has_only_zeros(geometry.modes) || conv.x.size() == 0 || conv.y.size() == 0) {
    return convolve(call.backend, conv);
  }
  const View block = conv.x;
  Box rimmed{block.origin.slice(0, 2), block.shape.slice(0, 2)};
  for (int i = 0; i < geometry.windows.size(); ++i) {
    rimmed.push_back(conv.windows[i].inputs_of(conv.y.range(i + 2)));
  }
  const auto stencils = padding_stencils(rimmed, block, geometry.x_shape, geometry.modes);
  const Scratch padded(call.backend, block.dtype, rimmed.shape);
  conv.x = padded.view;
  conv.x.origin = rimmed.start;
  if (conv.pass != Pass::backward_data) take(call.backend, block, padded.view, stencils, 0);
  convolve(call.backend, conv);
  if (conv.pass == Pass::backward_data) {
    resample(call.backend, padded.view, block, transposed(stencils, block));
  }
}

// The size of that copy.
double rimmed_elements(const Geometry& geometry, const Dims& extents) {
  if (extents.contains(0)) return 0;
  double elements = static_cast<double>(extents[batch_loop] * extents[in_loop]);
  if (geometry.groups > 1) elements *= static_cast<double>(extents[geometry.group_loop()]);
  for (int i = 0; i < geometry.windows.size(); ++i) {
    const Range read = geometry.windows.along[i].inputs_of({0, extents[first_space_loop + i]});
    elements *= static_cast<double>(read.length());
  }
  return elements;
}

void add_conv_kernels(Op& op, const Geometry& geometry, bool bias) {
  constexpr int x = 0;
  constexpr int w = 1;
  constexpr int b = 2;
  const int y = bias ? 3 : 2;
  const double flops = 2 * static_cast<double>(volume(geometry.windows.kernel()));
  // b, as a view that broadcasts against y.
  const auto per_channel = [ndim = geometry.x_shape.size()](const View& channels) {
    View view = channels.with_dim(0);
    while (view.shape.size() < ndim) view = view.with_dim(2);
    return view;
  };
  const auto forward = [=](const Call& call) {
    const View& result = call.writes[0];
    run_pass(geometry, call,
             {.pass = Pass::forward, .x = call.reads[0], .w = call.reads[1], .y = result});
    if (bias && call.first_summand) {
      map(call.backend, Formula::add, result, {result, per_channel(call.reads[2])});
    }
  };
  const auto data = [=](const Call& call) {
    run_pass(
        geometry, call,
        {.pass = Pass::backward_data, .x = call.writes[0], .w = call.reads[0], .y = call.reads[1]});
  };
  const auto weights = [=](const Call& call) {
    run_pass(geometry, call,
             {.pass = Pass::backward_weights,
              .x = call.reads[0],
              .w = call.writes[0],
              .y = call.reads[1]});
  };
  op.forward = {
      {.name = "convolve", .reads = {x, w}, .writes = {y}, .run = forward, .flops = flops}};
  op.backward = {{.name = "data gradient",
                  .reads = {w, grad(y)},
                  .writes = {grad(x)},
                  .run = data,
                  .flops = flops},
                 {.name = "weight gradient",
                  .reads = {x, grad(y)},
                  .writes = {grad(w)},
                  .run = weights,
                  .flops = flops}};
  if (!has_only_zeros(geometry.modes)) {
    for (Kernel* kernel : {op.forward.data(), op.backward.data(), &op.backward[1]})
      kernel->scratch = std::bind_front(rimmed_elements, geometry);
  }
  if (!bias) return;
  const auto sum_dy = [=](const Call& call) {
    map(call.backend, Formula::identity, per_channel(call.writes[0]), call.reads);
  };
  op.forward[0].reads.emplace_back(b);
  op.backward.push_back(
      {.name = "bias gradient", .reads = {grad(y)}, .writes = {grad(b)}, .run = sum_dy});
}

// Zeros around x are not laid out, but the outputs that they add are.
Index rim_of(const Geometry& geometry, int i, Index outputs) {
  const Window& window = geometry.windows.along[i];
  const Index inputs = geometry.x_shape[i + 2];
  if (!has_only_zeros(geometry.modes)) return window.before + geometry.windows.after[i];
  // What a stride adds to a transposed convolution is its job, unless that stride is itself huge.
  constexpr Index longest_usual_stride = 1024;
  return outputs -
         inputs * (geometry.transposed ? std::min(window.stride, longest_usual_stride) : 1);
}

Op describe_conv(const OpRequest& request, bool transposed) {
  const Geometry geometry = read_geometry(request, transposed);
  const auto& [unused, shape, groups, out_channels, windows, modes] = geometry;
  const Dims space =
      transposed ? transposed_lengths(request, windows) : count_windows(request, windows);
  Op op;
  op.loops = joined({shape[0], out_channels / groups, shape[1] / groups}, space);
  op.work_loops = op.loops.size();
  if (groups > 1) op.loops.push_back(groups);

  Operand x = Operand::along(op.loops, {batch_loop, in_loop});
  x.dims[1] = geometry.channels(in_loop);
  read_through(x, shape, windows, first_space_loop, modes);
  x.rounds_twice = !has_only_zeros(modes);
  Operand y = Operand::along(
      op.loops, joined({batch_loop, out_loop}, counting(op.work_loops).from(first_space_loop)));
  y.dims[1] = geometry.channels(out_loop);
  y.shape[1] = out_channels;
  Operand w =
      Operand::along(op.loops, transposed ? Dims{in_loop, out_loop} : Dims{out_loop, in_loop});
  w.dims[0] = geometry.channels(w.dims[0].loops[0]);
  w.shape = joined({w.shape[0] * groups, w.shape[1]}, windows.kernel());
  w.dims.resize(shape.size());
  for (int i = 0; i < windows.size(); ++i) {
    const Window& window = windows.along[i];
    require_padding_fits(modes[i + 2], std::max(window.before, windows.after[i]), shape[i + 2],
                         i + 2);
    if (transposed) x.dims[i + 2].reach = [=](Range range) { return window.outputs_of(range); };
    op.added.include(rim_of(geometry, i, space[i]), modes[i + 2]);
  }

  const bool bias = request.params["bias"].flag();
  y.rounds_twice = bias;
  op.operands = {x, w};
  if (bias) {
    Operand& b = op.operands.emplace_back();
    b.shape = {out_channels};
    b.dims = {y.dims[1]};
  }
  op.add(y);
  add_conv_kernels(op, geometry, bias);
  return op;
}

std::vector<ParamInfo> params_with(ParamInfo padding, ParamInfo last) {
  return {{"out_channels", ParamKind::integer, "", "y's channels; or give w a shape", 1},
          kernel_param(),
          stride_param("1"),
          std::move(padding),
          dilation_param(),
          {"groups", ParamKind::integer, "1", "how many groups the channels form", 1},
          bias_param(),
          std::move(last)};
}

}  // namespace

Family conv_ops() {
  constexpr const char* example =
      R"("params": {"out_channels": 4, "kernel_size": 3, "padding": 1, "stride": 2},
         "inputs": {"x": {"shape": [1, 3, 10, 10], "partition": [1, 1, 2, 2]}})";
  return {
      {.name = "conv",
       .aliases = {"convolution"},
       .summary = "convolution in 1 to 3 dimensions; work is [batch, out, in, spatial...]",
       .params =
           params_with({"padding", ParamKind::padding, "0", "added to x", 0, {"same", "valid"}},
                       padding_mode_param()),
       .signature = weighted_signature,
       .describe =
           [](const OpRequest& request) { return describe_conv(request, /*transposed=*/false); },
       .example = example,
       .multiplies = true,
       .extra_draws = 2},
      {.name = "conv_transpose",
       .summary = "transposed convolution; w is [in, out / groups, kernel...]",
       .params = params_with({"padding", ParamKind::padding, "0", "cropped off y", 0, {"valid"}},
                             {"output_padding", ParamKind::integers, "0", "added to y's far side"}),
       .signature = weighted_signature,
       .describe =
           [](const OpRequest& request) { return describe_conv(request, /*transposed=*/true); },
       .example = example,
       .multiplies = true}};
}

}  // namespace distop
