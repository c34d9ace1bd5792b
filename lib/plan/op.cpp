#include "plan/op.hpp"

namespace distop {

Operand Operand::along(const Dims& extents, const Dims& loops) {
  Operand operand;
  for (const Index loop : loops) {
    operand.shape.push_back(loop < 0 ? 1 : extents[loop]);
    operand.dims.push_back({loop < 0 ? Dims{} : Dims{loop}});
  }
  return operand;
}

Operand Operand::along_all(const Dims& extents) { return along(extents, counting(extents.size())); }

bool Operand::has_loop(Index loop) const {
  return std::ranges::any_of(dims,
                             [&](const Access& access) { return access.loops.contains(loop); });
}

Kernel map_kernel(std::string name, Formula formula, Slot result, std::vector<Slot> arguments,
                  std::vector<double> constants, Reduce reduce) {
  const auto run = [formula, reduce, constants](const Call& call) {
    map(call.backend, formula, call.writes[0], call.reads, constants, reduce);
  };
  return {.name = std::move(name),
          .reads = std::move(arguments),
          .writes = {result},
          .run = run,
          .by_loops = true,
          .map = MapStep{.formula = formula, .constants = std::move(constants), .reduce = reduce}};
}

int Op::add_statistic(std::string name, Operand operand, Reduce reduce) {
  operand.name = std::move(name);
  operand.dtype = DType::float64;
  operand.reduce = reduce;
  return add(std::move(operand));
}

int Op::add_constant(double value) {
  const int constant = add_statistic("constant", {});
  forward.push_back(map_kernel(fmt::format("the constant {:.4g}", value), Formula::identity,
                               constant, {}, {value}));
  return constant;
}

int Op::add_indices(int loop) {
  const int indices = add_statistic("indices", Operand::along(loops, {loop}));
  const auto run = [loop](const Call& call) {
    const Span span = call.loops.span(loop);
    Index place = 0;
    for (const Pattern& pattern : span.patterns()) {
      const View runs = call.writes[0]
                            .part({place}, {pattern.held()})
                            .unflattened(0, {pattern.repeats, pattern.length});
      count_up(call.backend, runs, pattern.start, {pattern.period, 1});
      place += pattern.held();
    }
  };
  forward.push_back(
      {.name = "global indices", .reads = {}, .writes = {indices}, .run = run, .flops = 0});
  return indices;
}

const Dims& OpRequest::shape(int input, int least_dims, int most_dims) const {
  const auto& [name, path, shape] = inputs[input];
  if (!shape) {
    fail(Code::missing_key, path + ".shape",
         "{} needs a \"shape\": it does not follow from the op.", name);
  }
  if (shape->size() < least_dims || shape->size() > most_dims) {
    mismatch(input, "{} has shape {}, but this op needs {} dimensions.", name, to_text(*shape),
             least_dims == most_dims ? std::to_string(least_dims)
                                     : fmt::format("{} to {}", least_dims, most_dims));
  }
  return *shape;
}

Dims counting(int count) {
  Dims dims;
  for (int d = 0; d < count; ++d) dims.push_back(d);
  return dims;
}

int axis_of(const Params& params, std::string_view name, int ndim, Index entry) {
  const Index axis = params[name].integer(entry);
  if (axis < -ndim || axis >= ndim) {
    fail(Code::bad_value, fmt::format("params.{}", name), "axis {} is out of range for {}.", axis,
         counted(ndim, "dimension"));
  }
  return static_cast<int>(axis < 0 ? axis + ndim : axis);
}

Dims distinct_axes(const Params& params, std::string_view name, int ndim) {
  Dims axes;
  for (int i = 0; i < params[name].count(); ++i) {
    const int axis = axis_of(params, name, ndim, i);
    if (axes.contains(axis))
      fail(Code::bad_value, fmt::format("params.{}", name), "axis {} is listed twice.", axis);
    axes.push_back(axis);
  }
  return axes;
}

const Param& per_dim(const Params& params, std::string_view name, int ndim) {
  const Param& param = params[name];
  if (param.list && param.count() != ndim) {
    fail(Code::ndim_mismatch, fmt::format("params.{}", name),
         "has length {}, but it must cover {}. Give one value, or one entry for each.",
         param.count(), counted(ndim, "dimension"));
  }
  return param;
}

Dims broadcast_loops(const Dims& shape, const Dims& extents, int count) {
  Dims loops;
  for (int d = 0; d < shape.size(); ++d) {
    const int loop = count - shape.size() + d;
    loops.push_back(shape[d] == extents[loop] ? loop : -1);
  }
  return loops;
}

std::optional<Dims> broadcast_shape(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcast_shape(b, a);
  Dims shape = a;
  for (int d = 0; d < b.size(); ++d) {
    Index& extent = shape[a.size() - b.size() + d];
    if (extent != 1 && b[d] != 1 && extent != b[d]) return std::nullopt;
    if (extent == 1) extent = b[d];
  }
  return shape;
}

}  // namespace distop
