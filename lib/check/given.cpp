#include "check/given.hpp"

#include "core/npy.hpp"

namespace distop {
namespace {

// A rank-wise tensor's file is [grid..., local...].
Array read_whole(const Plan& plan, const Given& given) {
  const Tensor& tensor = *given.tensor;
  const std::string path = tensor.path + ".file";
  const Dims whole = given.placed(plan).whole_shape();
  const Dims wanted = tensor.grid
                          ? joined(tensor.grid->shape().slice(
                                       0, std::min(tensor.grid->shape().size(),
                                                   Dims::capacity - tensor.layout->shape.size())),
                                   tensor.layout->shape)
                          : whole;
  if (volume(wanted) != volume(whole)) {
    fail(Code::unsupported, path, "the blocks of {} differ in shape, so no one array holds them.",
         tensor.name);
  }
  Array array;
  try {
    array = read_npy(tensor.fill.file);
  } catch (const Error& error) {
    throw Error(error.code(), path, error.what());
  }
  if (array.shape != wanted) {
    fail(Code::shape_mismatch, path, "{} has shape {}, but {} has shape {}.", tensor.fill.file,
         to_text(array.shape), given.name, to_text(wanted));
  }
  const DType dtype = plan.source->dtype;
  for (const double value : array.values) {
    if (is_integer(dtype) && rounded_to(dtype, value) != value) {
      fail(Code::bad_value, path, "{} holds {}, which is no {}.", tensor.fill.file, value,
           name_of(dtype));
    }
  }
  round_to(dtype, array.values.data(), array.size());
  array.shape = whole;
  return array;
}

}  // namespace

std::vector<Given> givens_of(const Plan& plan) {
  std::vector<Given> givens;
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.role == Tensor::Role::input) givens.push_back({&tensor, tensor.value, tensor.name});
    if (tensor.incoming != no_value)
      givens.push_back({&tensor, tensor.incoming, "d" + tensor.name});
  }
  return givens;
}

Array whole_of(const Plan& plan, const Given& given) {
  if (given.tensor->fill.kind == FillKind::file) return read_whole(plan, given);
  const Placed placed = given.placed(plan);
  Array whole = Array::zeros(placed.whole_shape());
  if (given.tensor->fill.kind != FillKind::rank) {
    given.source(plan).make(0, whole.size(), whole.values.data());
    return whole;
  }
  const Mesh& mesh = placed.layout().mesh;
  for (Index n = mesh.size() - 1; n >= 0; --n) {
    const Index position = mesh.position_by_rank(n);
    const double value =
        rounded_to(plan.source->dtype, static_cast<double>(mesh.rank_at(position) + 1));
    placed.for_each_run(position, [&](Index, Index in_whole, Index count) {
      std::fill_n(&whole.values[in_whole], count, value);
    });
  }
  return whole;
}

void fill_blocks(Executor& executor, ValueId value, const Placed& placed, const Source& source) {
  for (const LocalBlock& block : executor.storage().blocks(value)) {
    write_block(executor.backend(), block.view, [&](Range within, double* values) {
      placed.make(source, block.position, within, values);
    });
  }
}

void scatter_whole(Executor& executor, const Given& given, const Array& whole) {
  const Placed placed = given.placed(executor.plan());
  const Source splitter = given.source(executor.plan());
  scatter_blocks(executor, given.value,
                 [&](Index position) { return placed.block_of(whole, position, &splitter); });
}

void load_given(Executor& executor, const Given& given, const Wholes& wholes) {
  const Plan& plan = executor.plan();
  if (Source::can_make(given.tensor->fill)) {
    return executor.attempt(
        [&] { fill_blocks(executor, given.value, given.placed(plan), given.source(plan)); });
  }
  const Array none;
  scatter_whole(executor, given, executor.world().is_root() ? wholes.at(given.value) : none);
}

void load_zeros(Executor& executor, const Given& given) {
  const Source zeros({FillKind::number, 0, {}}, executor.plan().source->dtype, 0, "");
  executor.attempt(
      [&] { fill_blocks(executor, given.value, given.placed(executor.plan()), zeros); });
}

}  // namespace distop
