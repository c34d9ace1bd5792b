#include "ops/families.hpp"

// Ops that only put elements in other places: permute, concat and slice.
namespace distop {
namespace {

Kernel copy_kernel(std::string name, Slot from, Slot to, bool by_loops) {
  const auto run = [](const Call& call) { copy(call.backend, call.reads[0], call.writes[0]); };
  return {.name = std::move(name),
          .reads = {from},
          .writes = {to},
          .run = run,
          .by_loops = by_loops,
          .flops = 0};
}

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
  const int x = op.add(Operand::along_all(op.loops));
  const int y = op.add(Operand::along(op.loops, distinct_axes(request.params, "perm", ndim)));
  op.forward = {copy_kernel("permute", x, y, /*by_loops=*/true)};
  op.backward = {copy_kernel("permute back", grad(y), grad(x), /*by_loops=*/true)};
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
  const int x = op.add(shifted(Operand::along_all(op.loops), axis, length, kept.start));
  const int y = op.add(Operand::along_all(op.loops));
  op.forward = {copy_kernel("slice", x, y, /*by_loops=*/false)};
  op.backward = {copy_kernel("pass dy on", grad(y), grad(x), /*by_loops=*/false)};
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
    offsets.push_back(offsets.back() + shape[axis]);
    shape[axis] = op.loops[axis];
    if (shape != op.loops) {
      request.mismatch(i, "shapes {} and {} may differ only along axis {}.", to_text(op.loops),
                       to_text(request.shape(i)), axis);
    }
  }
  op.loops[axis] = offsets.back();
  const Operand result = Operand::along_all(op.loops);
  const int y = count;
  // The part of y's block that the block of an input fills.
  const auto place = [axis](const View& whole, const View& piece, Index offset) {
    const Index start = piece.origin[axis] + offset;
    return whole.narrowed(axis, {start, start + piece.shape[axis]});
  };
  const auto forward = [place, offsets](const Call& call) {
    for (int i = 0; i < std::ssize(call.reads); ++i) {
      copy(call.backend, call.reads[i], place(call.writes[0], call.reads[i], offsets[i]));
    }
  };
  op.forward = {{.name = "join", .reads = {}, .writes = {y}, .run = forward, .flops = 0}};
  for (int i = 0; i < count; ++i) {
    const int x = op.add(shifted(result, axis, offsets[i + 1] - offsets[i], -offsets[i]));
    op.forward[0].reads.emplace_back(x);
    const auto backward = [place, offset = offsets[i]](const Call& call) {
      copy(call.backend, place(call.reads[0], call.writes[0], offset), call.writes[0]);
    };
    op.backward.push_back({.name = "take a part of dy",
                           .reads = {grad(y)},
                           .writes = {grad(x)},
                           .run = backward,
                           .flops = 0});
  }
  op.add(result);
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
  return {
      {.name = "permute",
       .aliases = {"transpose"},
       .summary = "x with its dimensions reordered",
       .params = {{"perm", ParamKind::axes, "", "for each dimension of y, that of x"}},
       .signature = always({"x"}),
       .describe = describe_permute,
       .example =
           R"("params": {"perm": [1, 0]}, "inputs": {"x": {"shape": [4, 6], "partition": [2, 1]}})",
       .takes = Takes::anything,
       .masks = Masks::stay},
      {.name = "concat",
       .aliases = {"cat"},
       .summary = "x0, x1, ... joined along an axis",
       .params = {{"axis", ParamKind::axis, "0", "the dimension to join along"}},
       .signature = concat_signature,
       .describe = describe_concat,
       .example =
           R"("inputs": {"x0": {"shape": [5, 3], "partition": [2, 1]}, "x1": {"shape": [2, 3]}})",
       .takes = Takes::anything,
       .masks = Masks::stay,
       .only_shifts = true},
      {.name = "slice",
       .summary = "a range of x along an axis, as in Python",
       .params = {{"axis", ParamKind::axis, "0", "the dimension to take from"},
                  {"start", ParamKind::integer, "0", "the first index", any_number},
                  {"stop", ParamKind::integer, "", "one past the last; by default the end",
                   any_number}},
       .signature = always({"x"}),
       .describe = describe_slice,
       .example = R"("params": {"start": 2, "stop": -1},
              "inputs": {"x": {"shape": [9, 3], "partition": [3, 1]}})",
       .takes = Takes::anything,
       .masks = Masks::stay,
       .only_shifts = true}};
}

}  // namespace distop
