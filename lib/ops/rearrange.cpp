#include "ops/families.hpp"

// Ops that only put elements in other places: permute, concat and slice.
namespace distop {
namespace {

void copy_block(const Call& call) { copy(call.backend, call.reads[0], call.writes[0]); }

Operand shifted(Operand operand, int axis, Index length, Index shift) {
  operand.shape[axis] = length;
  operand.dims[axis].reach = [shift](Range r) { return Range{r.start + shift, r.stop + shift}; };
  return operand;
}

Op describe_permute(const OpRequest& request) {
  Op op;
  op.loops = request.shape(0);
  const int ndim = op.loops.size();
  if (request.params["perm"].count() != ndim) {
    fail(Code::ndim_mismatch, "params.perm", "has length {}, but the tensor has {}.",
         request.params["perm"].count(), counted(ndim, "dimension"));
  }
  Dims order;
  for (int d = 0; d < ndim; ++d) {
    const int axis = axis_of(request.params, "perm", ndim, d);
    if (order.contains(axis))
      fail(Code::bad_value, "params.perm", "axis {} is listed twice.", axis);
    order.push_back(axis);
  }
  op.operands = {Operand::along(op.loops, counting(ndim)), Operand::along(op.loops, order)};
  op.forward = {{"permute", {0}, {1}, copy_block, true, 0}};
  op.backward = {{"permute back", {grad(1)}, {grad(0)}, copy_block, true, 0}};
  return op;
}

Op describe_slice(const OpRequest& request) {
  const Params& params = request.params;
  Op op;
  op.loops = request.shape(0, 1);
  const int axis = axis_of(params, "axis", op.loops.size());
  const Index length = op.loops[axis];
  const auto from_front = [&](Index index) { return index < 0 ? index + length : index; };
  const Range kept = clip({from_front(params["start"].integer()),
                           params.has("stop") ? from_front(params["stop"].integer()) : length},
                          {0, length});
  op.loops[axis] = kept.length();
  const Operand y = Operand::along(op.loops, counting(op.loops.size()));
  op.operands = {shifted(y, axis, length, kept.start), y};
  op.forward = {{"slice", {0}, {1}, copy_block, false, 0}};
  op.backward = {{"pass dy on", {grad(1)}, {grad(0)}, copy_block, false, 0}};
  return op;
}

Op describe_concat(const OpRequest& request) {
  const auto count = static_cast<int>(request.inputs.size());
  Op op;
  op.loops = request.shape(0, 1);
  const int axis = axis_of(request.params, "axis", op.loops.size());
  std::vector<Index> offsets{0};
  for (int i = 0; i < count; ++i) {
    Dims shape = request.shape(i, op.loops.size(), op.loops.size());
    if (shape[axis] > (Index{1} << 62) - offsets.back()) {
      fail(Code::too_large, request.inputs[i].path, "the result is beyond the limit on a tensor.");
    }
    offsets.push_back(offsets.back() + std::exchange(shape[axis], op.loops[axis]));
    if (shape != op.loops) {
      request.mismatch(i, "shapes {} and {} may differ only along axis {}.", to_text(op.loops),
                       to_text(request.shape(i)), axis);
    }
  }
  op.loops[axis] = offsets.back();
  const Operand y = Operand::along(op.loops, counting(op.loops.size()));
  // The part of y's block that the block of input i fills.
  const auto place = [axis, offsets](const View& whole, const View& piece, int i) {
    const Index start = piece.origin[axis] + offsets[i];
    return whole.narrowed(axis, {start, start + piece.shape[axis]});
  };
  const auto forward = [place](const Call& call) {
    for (int i = 0; i < std::ssize(call.reads); ++i) {
      copy(call.backend, call.reads[i], place(call.writes[0], call.reads[i], i));
    }
  };
  op.forward = {{"join", {}, {count}, forward, false, 0}};
  for (int i = 0; i < count; ++i) {
    op.forward[0].reads.emplace_back(
        op.add(shifted(y, axis, offsets[i + 1] - offsets[i], -offsets[i])));
    const auto backward = [place, i](const Call& call) {
      copy(call.backend, place(call.reads[0], call.writes[0], i), call.writes[0]);
    };
    op.backward.push_back({"take a part of dy", {grad(count)}, {grad(i)}, backward, false, 0});
  }
  op.add(y);
  return op;
}

Signature concat_signature(const Params& /*params*/, Index given) {
  Signature signature;
  for (Index i = 0; i < std::max<Index>(given, 1); ++i) {
    signature.inputs.push_back(fmt::format("x{}", i));
  }
  return signature;
}

}  // namespace

Family rearranging_ops() {
  constexpr double any = -std::numeric_limits<double>::infinity();
  return {{"permute",
           "x with its dimensions reordered",
           {{"perm", ParamKind::axes, "", "for each dimension of y, that of x"}},
           always({"x"}),
           describe_permute,
           R"("params": {"perm": [1, 0]}, "inputs": {"x": {"shape": [4, 6], "partition": [2, 1]}})",
           true},
          {"concat",
           "x0, x1, ... joined along an axis",
           {{"axis", ParamKind::axis, "0", "the dimension to join along"}},
           concat_signature,
           describe_concat,
           R"("inputs": {"x0": {"shape": [5, 3], "partition": [2, 1]}, "x1": {"shape": [2, 3]}})",
           true},
          {"slice",
           "a range of x along an axis, as in Python",
           {{"axis", ParamKind::axis, "0", "the dimension to take from"},
            {"start", ParamKind::integer, "0", "the first index", any},
            {"stop", ParamKind::integer, "", "one past the last; by default the end", any}},
           always({"x"}),
           describe_slice,
           R"("params": {"start": 2, "stop": -1},
              "inputs": {"x": {"shape": [9, 3], "partition": [3, 1]}})",
           true}};
}

}  // namespace distop
