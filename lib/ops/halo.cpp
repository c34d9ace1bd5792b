#include "kernels/compute.hpp"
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
    op.added.include(before[d] + after, modes[d]);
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
  const PadModes modes = pad_modes_of(params, shape.size(), count);
  read_through(op.operands[0], shape, windows, first, modes);
  op.operands.push_back(op.operands[0]);
  for (int i = 0; i < count; ++i) {
    const Index read = windows.along[i].inputs_of({0, op.loops[first + i]}).length();
    op.added.include(read - shape[first + i], modes[first + i]);
  }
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
  x.reach =
      std::make_shared<const Reach>(Reach{.needs = stated ? grown : reached_layout(work, operand),
                                          .work = stated ? grown : work,
                                          .direct = Move(x.layout, fetched),
                                          .wrapped = wrapped_dims(operand)});
  context.step.inputs[0].reach = x.reach;
  x.halo_widths = widths_of_halos(*x.layout, x.reach->needs);
}

// A rank with no output keeps its block as it is, and has no halo.
bool is_idle(const StepContext& context, Index position) {
  return !context.params().has("halo") && volume(context.work->local_shape(position)) == 0;
}

LayoutPtr result_layout(const StepContext& context, const Layout& blocks, const Layout& grown) {
  const Tensor& y = context.output();
  return share(rankwise_layout(grown.mesh, [&](Index position) {
    const Block block = (is_idle(context, position) ? blocks : grown).held_at(position);
    require_fits(block.shape(), y.dtype, y.path);
    return block;
  }));
}

// A layout is a product of its dimensions. So a rank that is idle along one would get the halos of
// the others, unless it fetches nothing at all. Returns whether that had to be arranged.
bool leave_idle_ranks_out(const StepContext& context, const Layout& blocks, Layout& fetched) {
  bool would_get_halos = false;
  for (Index position = 0; position < fetched.mesh.size() && !would_get_halos; ++position) {
    would_get_halos = is_idle(context, position) &&
                      volume(fetched.local_shape(position)) > volume(blocks.local_shape(position));
  }
  if (!would_get_halos) return false;
  for (int d = 0; d < fetched.shape.size(); ++d) {
    const Cut& outputs = context.work->cuts[context.op->operands[0].dims[d].loops[0]];
    for (std::size_t part = 0; part < outputs.spans.size(); ++part) {
      if (outputs.spans[part].empty()) fetched.cuts[d].spans[part] = Span();
    }
  }
  return true;
}

// Between what a rank has fetched and its y.
struct Rim {
  std::shared_ptr<const Op> op;
  LayoutPtr rimmed;
  LayoutPtr fetched;
  LayoutPtr work;  // null, unless the idle ranks fetch nothing

  bool is_left_out(Index position) const {
    return work && volume(work->local_shape(position)) == 0;
  }

  std::vector<Stencil> stencils(Index position) const {
    const Dims at = rimmed->mesh.coordinates(position);
    std::vector<Stencil> all;
    all.reserve(fetched->shape.size());
    for (int d = 0; d < fetched->shape.size(); ++d) {
      all.push_back(padding_stencil(rimmed->span(d, at), fetched->span(d, at), fetched->shape[d],
                                    op->operands[0].dims[d].padding));
    }
    return all;
  }

  // It reads what was fetched, and last the rank's own block.
  void fill_in(const Blocks& on) const {
    if (is_left_out(on.position)) return copy(on.backend, on.reads.back(), on.writes[0]);
    take(on.backend, on.reads[0], on.writes[0], stencils(on.position), 0);
  }

  void fold(const Blocks& on) const {
    if (is_left_out(on.position)) return;
    const View& dx = on.writes[0];
    resample(on.backend, on.reads[0], dx, transposed(stencils(on.position), dx));
  }

  // It reads the other ranks' gradient for the block, and dy.
  void add_own_gradient(const Blocks& on) const {
    if (!is_left_out(on.position)) return copy(on.backend, on.reads[0], on.writes[0]);
    map(on.backend, Formula::add, on.writes[0], on.reads);
  }
};

// Each replica's y is a variable of its own, so their gradients add up.
LayoutPtr with_summands_for_replicas(Layout layout) {
  layout.partial = layout.replica_axes();
  return share(std::move(layout));
}

ValueId lower_halo_gradient(const StepContext& context, const Rim& rim, const Reshard& forward) {
  Builder& builder = context.builder;
  const Tensor& x = context.input();
  const ValueId dy = context.output().gradient;
  const ValueId folded =
      builder.value(with_summands_for_replicas(*rim.fetched), context.dtype_of_part(0));
  builder.kernel("fold the rim back",
                 {.reads = {dy}, .writes = {folded}, .run = std::bind_front(&Rim::fold, rim)});
  const LayoutPtr home =
      rim.work ? with_summands_for_replicas(completed(*x.layout)) : x.gradient_layout;
  const Reshard backward = builder.move(context.as_gradient_of(0, folded), home,
                                        x.gradient_name() + ": halos back to their owners");
  builder.pair(x.name, forward, backward);
  int& roundings = context.step.inputs[0].early_roundings;
  roundings = builder.roundings(backward);
  if (!rim.work) return backward.to;

  const ValueId sum = builder.value(home, x.gradient_dtype);
  builder.kernel("add the idle ranks' gradients",
                 {.reads = {backward.to, builder.converted(dy, x.gradient_dtype, "dy")},
                  .writes = {sum},
                  .run = std::bind_front(&Rim::add_own_gradient, rim)});
  const Reshard last = builder.move(sum, x.gradient_layout, x.gradient_name() + " home");
  roundings += 1 + builder.roundings(last);
  return last.to;
}

Backward lower_halo(const StepContext& context) {
  Builder& builder = context.builder;
  const Tensor& x = context.input();
  Tensor& y = context.output();
  if (y.request != nullptr && (y.request->layout || y.request->shape)) {
    fail(Code::bad_layout, y.path,
         "{} is rank-wise: it lies where {} does, and takes no layout or shape.", y.name, x.name);
  }
  const Layout blocks = completed(*x.layout);
  const Layout grown = grown_blocks(context, blocks);
  y.grid = context.work->mesh;
  y.shape.reset();
  y.in_op.reset();
  y.layout = result_layout(context, blocks, grown);
  Layout fetched = fetched_for(grown, context.op->operands[0], context.work->shape);
  const bool leaves_out = leave_idle_ranks_out(context, blocks, fetched);
  const Rim rim{context.op, y.layout, share(fetched), leaves_out ? context.work : nullptr};

  const ValueId own =
      leaves_out ? builder.move(x.value, share(blocks), "combine " + x.name).to : x.value;
  const Reshard forward = builder.move(own, rim.fetched, x.name + ": halo exchange");
  context.step.inputs[0].local = leaves_out ? own : forward.to;
  record_halos(context, grown, rim.fetched);
  y.value = builder.value(y.layout, y.dtype);
  std::vector reads{forward.to};
  if (leaves_out) reads.push_back(own);
  builder.kernel("fill the rim",
                 {.reads = reads, .writes = {y.value}, .run = std::bind_front(&Rim::fill_in, rim)});
  return
      [context, rim, forward] { return std::vector{lower_halo_gradient(context, rim, forward)}; };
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
