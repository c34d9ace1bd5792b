#include "check/subject/given.hpp"

#include "core/npy.hpp"

namespace distop {
namespace {

// A rank-wise tensor's file is [grid..., local...].
Array read_whole(const Plan& plan, const NamedValue& given) {
  const Tensor& tensor = *given.tensor;
  const std::string path = tensor.path + ".file";
  const Dims whole = given.map(plan).whole_shape();
  Dims wanted = whole;
  if (tensor.grid) {
    const Dims& grid = tensor.grid->shape();
    const Dims& local = tensor.layout->shape;
    wanted = joined(grid.slice(0, std::min(grid.size(), Dims::capacity - local.size())), local);
  }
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

// `slab` is a box of the block at `position`, and `within` its range of row-major offsets.
using MakeSlab = std::function<void(Index position, const Box& slab, Range within, double* values)>;

// Writes the blocks of the ranks that `is_ours` picks, about `most` elements at a time.
void write_blocks(LiveSubject& subject, ValueId value,
                  const std::function<bool(Index rank)>& is_ours, Index most,
                  const MakeSlab& make) {
  const Layout& layout = *subject.plan().values[value].layout;
  std::vector<BlockPart> parts;
  parts.reserve(std::min<Index>(layout.mesh.size(), 16));
  std::vector<double> memory;
  const auto flush = [&] {
    double* next = memory.data();
    for (BlockPart& part : parts) {
      part.values = next;
      next += volume(part.box.shape);
    }
    subject.write(parts);
    parts.clear();
    memory.clear();
  };
  for (Index position = 0; position < layout.mesh.size(); ++position) {
    if (!is_ours(layout.mesh.rank_at(position))) continue;
    const Box block = whole_box(layout.block(position).shape);
    for_each_slab(block, most, [&](const Box& slab, Range within) {
      const Index count = within.length();
      if (std::ssize(memory) + count > most) flush();
      memory.resize(memory.size() + count);
      make(position, slab, within, &memory[memory.size() - count]);
      parts.push_back({.value = value, .position = position, .box = slab, .values = nullptr});
    });
  }
  flush();
}

void write_own_blocks(LiveSubject& subject, ValueId value, const MakeSlab& make) {
  const auto is_ours = [&](Index rank) { return subject.judges().owns(rank); };
  write_blocks(subject, value, is_ours, subject.slab_elements(), make);
}

MakeSlab summands_of(const BlockMap& map, const reference::Reader& totals,
                     const FillGenerator& splitter) {
  return [&](Index position, const Box& slab, Range within, double* values) {
    reference::Patch patch = map.patch_of(position);
    patch.box.shape = slab.shape;
    for (int d = 0; d < slab.start.size(); ++d) patch.box.start[d] += slab.start[d];
    totals.read(patch, values);
    map.split(splitter, position, within, values);
  };
}

}  // namespace

std::vector<NamedValue> givens_of(const Plan& plan) {
  std::vector<NamedValue> givens;
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.role == Tensor::Role::input) givens.push_back({&tensor, tensor.value, tensor.name});
    if (tensor.incoming != no_value)
      givens.push_back({&tensor, tensor.incoming, tensor.gradient_name()});
  }
  return givens;
}

Array whole_of(const Plan& plan, const NamedValue& given) {
  if (given.tensor->fill.kind == FillKind::file) return read_whole(plan, given);
  const BlockMap map = given.map(plan);
  Array whole = Array::zeros(map.whole_shape());
  if (given.tensor->fill.kind != FillKind::rank) {
    given.generator(plan).make(0, whole.size(), whole.values.data());
    return whole;
  }
  const Mesh& mesh = map.layout().mesh;
  for (Index n = mesh.size() - 1; n >= 0; --n) {
    const Index position = mesh.position_by_rank(n);
    const double value =
        rounded_to(plan.source->dtype, static_cast<double>(mesh.rank_at(position) + 1));
    map.for_each_run(position, [&](Index, Index in_whole, Index count) {
      std::fill_n(&whole.values[in_whole], count, value);
    });
  }
  return whole;
}

WholeTensors load_wholes(const Plan& plan) {
  WholeTensors wholes;
  for (const NamedValue& given : givens_of(plan)) {
    if (!FillGenerator::can_make(given.tensor->fill)) wholes[given.value] = whole_of(plan, given);
  }
  return wholes;
}

void give(LiveSubject& subject, const NamedValue& given, const WholeTensors& loaded) {
  const BlockMap map = given.map(subject.plan());
  const FillGenerator generator = given.generator(subject.plan());
  if (FillGenerator::can_make(given.tensor->fill))
    return give_fill(subject, given.value, map, generator);
  if (subject.judges().is_root()) {
    const auto read = [&](const reference::Patch& patch, double* values) {
      map.copy_out(loaded.at(given.value).values, patch, values);
    };
    const auto all_ranks = [](Index) { return true; };
    write_blocks(subject, given.value, all_ranks, default_tile,
                 summands_of(map, {read, {}}, generator));
  }
  subject.meet();
}

void give_fill(LiveSubject& subject, ValueId value, const BlockMap& map,
               const FillGenerator& generator) {
  write_own_blocks(subject, value, [&](Index position, const Box&, Range within, double* values) {
    map.make(generator, position, within, values);
    map.split(generator, position, within, values);
  });
}

void give_totals(LiveSubject& subject, const NamedValue& given, const reference::Reader& totals,
                 const FillGenerator& splitter) {
  const BlockMap map = given.map(subject.plan());
  write_own_blocks(subject, given.value, summands_of(map, totals, splitter));
}

}  // namespace distop
