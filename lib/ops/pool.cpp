#include "ops/windows.hpp"

namespace distop {
namespace {

struct Pooling {
  Op op;
  Windows windows;
};

Pooling describe_windows(const OpRequest& request) {
  const Params& params = request.params;
  const Dims& shape = request.shape(0, 3, 5);
  Pooling pooling{{}, read_windows(params, read_integers(params, "kernel_size", shape.size() - 2))};
  double taps = 1;
  for (const Window& window : pooling.windows.along) {
    if (window.before > window.kernel / 2) {
      fail(Code::bad_value, "params.padding",
           "{} is more than half of the kernel size {}, which PyTorch refuses too.", window.before,
           window.kernel);
    }
    taps *= static_cast<double>(window.kernel);
  }
  if (taps > INT32_MAX)
    fail(Code::too_large, "params.kernel_size", "the window exceeds 2^31 taps.");
  Op& op = pooling.op;
  op.loops = joined(shape.slice(0, 2),
                    count_windows(request, pooling.windows, params["ceil_mode"].flag()));
  op.operands.assign(2, Operand::along_all(op.loops));
  read_through(op.operands[only_x], shape, pooling.windows, 2);
  return pooling;
}

Op describe_max(const OpRequest& request) {
  Pooling pooling = describe_windows(request);
  Op& op = pooling.op;
  const int choice = op.add_statistic("choice", op.operands[only_y]);
  op.operands[choice].dtype = DType::int32;
  const auto forward = [windows = pooling.windows.along](const Call& call) {
    max_pool(call.backend, Pass::forward, call.reads[0], call.writes[0], call.writes[1], windows);
  };
  const auto backward = [windows = pooling.windows.along](const Call& call) {
    max_pool(call.backend, Pass::backward_data, call.writes[0], call.reads[0], call.reads[1],
             windows);
  };
  const auto taps = static_cast<double>(volume(pooling.windows.kernel()));
  op.forward = {{.name = "max pool",
                 .reads = {only_x},
                 .writes = {only_y, choice},
                 .run = forward,
                 .flops = taps}};
  op.backward = {{.name = "send dy to each maximum",
                  .reads = {grad(only_y), choice},
                  .writes = {grad(only_x)},
                  .run = backward}};
  return op;
}

// A window's divisor is the product of its lengths, so the average is separable.
Op describe_avg(const OpRequest& request) {
  Pooling pooling = describe_windows(request);
  if (std::ranges::any_of(pooling.windows.along, [](const Window& w) { return w.dilation > 1; })) {
    fail(Code::unsupported, "params.dilation", "avg_pool has no dilation, as in PyTorch.");
  }
  const auto add_taps = [windows = pooling.windows.along, shape = request.shape(0),
                         with_padding = request.params["count_include_pad"].flag()](
                            int d, Index output, Range inputs, Stencil& stencil) {
    const Window& window = windows[d - 2];
    const Range padded =
        clip(window.inputs_of({output, output + 1}), {-window.before, shape[d] + window.before});
    const Range inside = clip(padded, {0, shape[d]});
    const auto divisor = static_cast<double>((with_padding ? padded : inside).length());
    const Range wanted = clip(inside, inputs);
    for (Index i = wanted.start; i < wanted.stop; ++i)
      stencil.add_tap(i - inputs.start, 1 / divisor);
  };
  const Dims kernel = pooling.windows.kernel();
  add_separable_kernels(pooling.op, "average", add_taps, static_cast<double>(volume(kernel)),
                        kernel);
  return pooling.op;
}

}  // namespace

Family pool_ops() {
  const std::vector<ParamInfo> params = {
      kernel_param(),
      stride_param(""),
      {"padding", ParamKind::integers, "0", "added to both sides; at most half the kernel"},
      dilation_param(),
      {"ceil_mode", ParamKind::flag, "false", "whether a last window may overhang"}};
  std::vector<ParamInfo> avg_params = params;
  avg_params.push_back(
      {"count_include_pad", ParamKind::flag, "true", "whether padding counts in the divisor"});
  constexpr const char* example =
      R"("params": {"kernel_size": 3, "stride": 2, "padding": 1},
         "inputs": {"x": {"shape": [1, 2, 9, 10], "partition": [1, 1, 2, 2]}})";
  return {{.name = "max_pool",
           .summary = "each window's maximum; a tie goes to its first element",
           .params = params,
           .signature = always({"x"}),
           .describe = describe_max,
           .example = example,
           .masks = Masks::stay,
           .extra_draws = 1},
          {.name = "avg_pool",
           .summary = "each window's average",
           .params = avg_params,
           .signature = always({"x"}),
           .describe = describe_avg,
           .example = example}};
}

}  // namespace distop
