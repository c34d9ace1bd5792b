#include "ops/windows.hpp"
#include "plan/graph.hpp"
#include "plan/halos.hpp"
#include "plan/infer.hpp"

// The two ops whose result is x with a rim: pad, and halo_exchange.
namespace distop {
namespace {

// How many dimensions, counted from the last, the parameters cover.
int covered_dims(const Params& params, const Words& names, int ndim) {
  for (const std::string& name : names) {
    if (!params.has(name) || !params[name].list) continue;
    if (params[name].count() > ndim) {
      fail(Code::ndim_mismatch, "params." + name, "has length {}, but the tensor has {}.",
           params[name].count(), counted(ndim, "dimension"));
    }
    return params[name].count();
  }
  return ndim > 2 ? ndim - 2 : ndim;
}

Op describe_pad(const OpRequest& request) {
  const Params& params = request.params;
  const Dims& shape = request.shape(0);
  const Param& widths = params["padding"];
  const int first = shape.size() - covered_dims(params, {"padding", "padding_mode"}, shape.size());
  const PadModes modes = pad_modes_of(params, shape.size(), shape.size() - first);
  const double value = params["value"].real();
  const Param& mode = params["padding_mode"];
  if (value != 0 && mode.word != "zeros" && std::ranges::count(mode.words, "zeros") == 0) {
    fail(Code::bad_value, "params.value", "a value needs constant padding.");
  }
  Op op;
  op.loops = shape;
  Windows shifts;
  Dims before = Dims::filled(shape.size(), 0);
  for (int d = first; d < shape.size(); ++d) {
    before[d] = widths.integer(d - first);
    const Index after = widths.integer_after(d - first);
    require_padding_fits(modes[d], std::max(before[d], after), shape[d], d);
    if (std::min(before[d], after) < 0 && modes[d] != PadMode::zeros) {
      fail(Code::unsupported, "params.padding", "negative padding needs the constant mode.");
    }
    if (shape[d] + std::min<Index>(before[d], 0) + std::min<Index>(after, 0) < 0) {
      request.mismatch(0, "the padding crops more than dimension {} (length {}) has.", d, shape[d]);
    }
    op.loops[d] += before[d] + after;
    shifts.along.push_back({1, 1, 1, before[d]});
    shifts.after.push_back(after);
    if (modes[d] == PadMode::zeros && std::max(before[d], after) > 0) op.constant = value;
  }
  op.operands.assign(2, Operand::along_all(op.loops));
  read_through(op.operands[0], shape, shifts, first, modes);

  const auto stencils = [=](const Call& call, const View& x) {
    Box box{call.loops.origin(), call.loops.shape()};
    for (int d = 0; d < shape.size(); ++d) box.start[d] -= before[d];
    return padding_stencils(box, x, shape, modes);
  };
  const auto forward = [=](const Call& call) {
    const View& x = call.reads[0];
    take(call.backend, x, call.writes[0], stencils(call, x), value);
  };
  const auto backward = [=](const Call& call) {
    const View& dx = call.writes[0];
    resample(call.backend, call.reads[0], dx, transposed(stencils(call, dx), dx));
  };
  op.forward = {{.name = "pad", .reads = {only_x}, .writes = {only_y}, .run = forward}};
  op.backward = {{.name = "fold the rim back",
                  .reads = {grad(only_y)},
                  .writes = {grad(only_x)},
                  .run = backward}};
  return op;
}

// The loops are the outputs of the windows that the halos are for. Stated widths are a window that
// keeps the length.
Op describe_halo(const OpRequest& request) {
  const Params& params = request.params;
  const Dims& shape = request.shape(0);
  if (params.has("halo") == params.has("kernel_size")) {
    fail(params.has("halo") ? Code::bad_value : Code::missing_key, "params.halo",
         "give either \"halo\" or \"kernel_size\".");
  }
  const int count =
      covered_dims(params, {"halo", "kernel_size", "stride", "padding", "dilation", "padding_mode"},
                   shape.size());
  const int first = shape.size() - count;
  Op op;
  op.loops = shape;
  Windows windows;
  if (params.has("halo")) {
    const Windows unused = read_windows(params, Dims::filled(count, 1));
    for (int i = 0; i < count; ++i) {
      const Window& window = unused.along[i];
      if (window.stride > 1 || window.dilation > 1 || window.before > 0 || unused.after[i] > 0) {
        fail(Code::bad_value, "params.halo",
             "stride, padding and dilation go with \"kernel_size\", not with \"halo\".");
      }
      const Index before = params["halo"].integer(i);
      windows.after.push_back(params["halo"].integer_after(i));
      windows.along.push_back({before + 1 + windows.after[i], 1, 1, before});
    }
  } else {
    windows = read_windows(params, read_integers(params, "kernel_size", count));
    op.loops = joined(shape.slice(0, first), count_windows(request, windows));
  }
  op.operands.assign(1, Operand::along_all(op.loops));
  read_through(op.operands[0], shape, windows, first, pad_modes_of(params, shape.size(), count));
  op.operands.push_back(op.operands[0]);
  return op;
}

// What a rank holds of a dimension, together with what the windows of its `outputs` read.
//
//   x        . . a b . . . . c d . .
//   y          < a b >     < c d >      where the outputs keep x's pieces, each has its own halo
//
// Pieces that are cut anew don't correspond to x's, so there y has each element once.
Span grown_span(const Span& held, const Span& outputs, const Access& access, bool keeps_length) {
  if (outputs.empty()) return held;
  if (held.is_range() && outputs.is_range()) {
    const Range need = access.reach(outputs.range());
    return need.empty() ? held : Span(hull_of(held.range(), need));
  }
  if (keeps_length) {
    std::vector<Pattern> grown;
    held.for_each_range([&](Range piece) {
      const Range with_halo = hull_of(piece, access.reach(piece));
      grown.push_back({with_halo.start, with_halo.length()});
    });
    return Span(grown);
  }
  std::vector<Range> ranges;
  held.for_each_range([&](Range piece) { ranges.push_back(piece); });
  outputs.for_each_range([&](Range piece) { ranges.push_back(access.reach(piece)); });
  return union_of(std::move(ranges));
}

Layout grown_blocks(const StepContext& context, Layout blocks) {
  const Operand& x = context.op->operands[0];
  for (int d = 0; d < blocks.shape.size(); ++d) {
    const Access& access = x.dims[d];
    if (!slides(x, d, context.work->shape)) continue;
    const Cut& outputs = context.work->cuts[access.loops[0]];
    std::vector<Span>& spans = blocks.cuts[d].spans;
    Index listed = 0;
    for (std::size_t part = 0; part < spans.size(); ++part)
      listed += spans[part].count_ranges() + outputs.spans[part].count_ranges();
    require_few_ranges(listed);
    for (std::size_t part = 0; part < spans.size(); ++part) {
      Span& span = spans[part];
      // Stated widths grow an empty block too.
      if (span.empty() && context.params().has("halo")) {
        span = Span(access.reach(span.range()));
      } else {
        span = grown_span(span, outputs.spans[part], access,
                          context.work->shape[access.loops[0]] == x.shape[d]);
      }
    }
  }
  return blocks;
}

Layout fetched_for(Layout grown, const Operand& x, const Dims& loops) {
  for (int d = 0; d < grown.shape.size(); ++d) {
    if (!slides(x, d, loops)) continue;
    for (Span& span : grown.cuts[d].spans) {
      if (!span.empty()) span = fetched_span(span, grown.shape[d], x.dims[d].padding);
    }
  }
  return grown;
}

void record_halos(const StepContext& context, const Layout& grown, const LayoutPtr& fetched) {
  Tensor& x = context.input();
  const Operand& operand = context.op->operands[0];
  const Layout& work = *context.work;
  x.halo_widths = widths_of_windows(*x.layout, operand);
  if (slides_along_pieces(*x.layout, work, operand)) return;
  const bool stated = context.params().has("halo");
  x.reach = {stated ? grown : reached_layout(work, operand), stated ? grown : work,
             Move(x.layout, fetched)};
  x.halo_widths = widths_of_halos(*x.layout, x.reach->needs);
}

Backward lower_halo(const StepContext& context) {
  Builder& builder = context.builder;
  Tensor& x = context.input();
  Tensor& y = context.output();
  if (y.request != nullptr && (y.request->layout || y.request->shape)) {
    fail(Code::bad_layout, y.path,
         "{} is rank-wise: it lies where {} does, and takes no layout or shape.", y.name, x.name);
  }
  const Layout& work = *context.work;
  const Layout blocks = completed(*x.layout);
  const Layout grown = grown_blocks(context, blocks);
  const bool stated = context.params().has("halo");
  std::vector<Block> members;
  for (Index position = 0; position < work.mesh.size(); ++position) {
    const bool idle = !stated && volume(work.local_shape(position)) == 0;
    members.push_back((idle ? blocks : grown).held_at(position));
    require_fits(members.back().shape(), y.dtype, y.path);
  }
  Layout fetched = fetched_for(grown, context.op->operands[0], work.shape);

  const LayoutPtr with_halos = share(fetched);
  const Reshard forward = builder.move(x.value, with_halos, x.name + ": halo exchange");
  context.step.inputs[0].local = forward.to;
  record_halos(context, grown, with_halos);
  y.grid = work.mesh;
  y.shape.reset();
  y.in_op.reset();
  y.layout = share(rankwise_layout(work.mesh, members));
  y.value = builder.value(y.layout, y.dtype);
  const auto stencils = [op = context.op, rimmed = y.layout, with_halos](Index position) {
    const Dims at = rimmed->mesh.coordinates(position);
    std::vector<Stencil> all;
    all.reserve(with_halos->shape.size());
    for (int d = 0; d < with_halos->shape.size(); ++d) {
      all.push_back(padding_stencil(rimmed->span(d, at), with_halos->span(d, at),
                                    with_halos->shape[d], op->operands[0].dims[d].padding));
    }
    return all;
  };
  const auto fill_rim = [stencils](const Blocks& on) {
    take(on.backend, on.reads[0], on.writes[0], stencils(on.position), 0);
  };
  const auto fold_rim = [stencils](const Blocks& on) {
    const View& dx = on.writes[0];
    resample(on.backend, on.reads[0], dx, transposed(stencils(on.position), dx));
  };
  builder.kernel("fill the rim", {.reads = {forward.to}, .writes = {y.value}, .run = fill_rim});

  // Each replica's y is a variable of its own, so their gradients add up.
  fetched.partial = fetched.replica_axes();
  return [context, forward, fold_rim, fetched, &x, &y] {
    const ValueId folded = context.builder.value(share(fetched), context.dtype_of_part(0));
    context.builder.kernel("fold the rim back",
                           {.reads = {y.gradient}, .writes = {folded}, .run = fold_rim});
    const Reshard backward =
        context.builder.move(context.as_gradient_of(0, folded), x.gradient_layout,
                             x.gradient_name() + ": halos back to their owners");
    context.builder.pair(x.name, forward, backward);
    context.step.inputs[0].early_roundings = context.builder.roundings(backward);
    return std::vector{backward.to};
  };
}

}  // namespace

Family halo_ops() {
  constexpr double any = -std::numeric_limits<double>::infinity();
  return {{.name = "halo_exchange",
           .summary = "y, rank-wise, is each block of x grown by its halo, corners included",
           .params =
               {{"halo", ParamKind::widths, "", "the halo's widths, for the last dimensions"},
                {"kernel_size", ParamKind::integers, "",
                 "in place of halo: the window that needs it", 1},
                stride_param("1"),
                {"padding", ParamKind::padding, "0", "the window's padding", 0, {"same", "valid"}},
                dilation_param(),
                padding_mode_param()},
           .signature = always({"x"}),
           .describe = describe_halo,
           .lower = lower_halo,
           .example = R"("params": {"halo": [[1, 1], [0, 2]]},
          "inputs": {"x": {"shape": [6, 8], "partition": [2, 2]}})",
           .takes = Takes::anything,
           .masks = Masks::stay,
           .extra_draws = 1},
          {.name = "pad",
           .summary = "x with a rim added, or cropped where a width is negative",
           .params = {{"padding", ParamKind::widths, "",
                       "the rim's widths, for the last dimensions", any},
                      padding_mode_param(),
                      {"value", ParamKind::real, "0", "what a constant rim holds", any}},
           .signature = always({"x"}),
           .describe = describe_pad,
           .example = R"("params": {"padding": [[2, 1]], "padding_mode": "reflect"},
          "inputs": {"x": {"shape": [3, 8], "partition": [1, 3]}})",
           .takes = Takes::anything,
           .masks = Masks::stay}};
}

}  // namespace distop
