#include "check/subject/given.hpp"

#include "core/npy.hpp"
#include "plan/fills.hpp"

namespace distop {
namespace {

Array read_data(const Tensor& tensor) {
  if (tensor.fill.kind == FillKind::values) return *tensor.fill.values;
  const std::string path = tensor.path + ".file";
  Array array;
  try {
    array = read_npy(tensor.fill.file);
  } catch (const Error& error) {
    throw Error(error.code(), path, error.what());
  }
  require_data_fits(tensor, array, path, tensor.fill.file);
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
    const Box block = whole_box(layout.local_shape(position));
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
  const BlockMap map = given.map(plan);
  const FillKind kind = given.tensor->fill.kind;
  if (kind == FillKind::file || kind == FillKind::values) {
    Array data{map.whole_shape(), read_data(*given.tensor).values};
    round_to(map.dtype(), data.values.data(), data.size());
    return data;
  }
  Array whole = Array::zeros(map.whole_shape());
  if (kind != FillKind::rank) {
    given.generator(plan).make(0, whole.size(), whole.values.data());
    return whole;
  }
  const Mesh& mesh = map.layout().mesh;
  for (Index n = mesh.size() - 1; n >= 0; --n) {
    const Index position = mesh.position_by_rank(n);
    const double value = rounded_to(map.dtype(), static_cast<double>(mesh.rank_at(position) + 1));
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
    const std::vector<double>& whole = loaded.at(given.value).values;
    const auto make = [&](Index position, const Box&, Range within, double* values) {
      const auto copy_run = [&](Index in_block, Index in_whole, Index count) {
        std::copy_n(&whole[in_whole], count, values + (in_block - within.start));
      };
      map.for_each_run(position, copy_run, within);
      map.split(generator, position, within, values);
    };
    const auto all_ranks = [](Index) { return true; };
    write_blocks(subject, given.value, all_ranks, default_tile, make);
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
  const auto make = [&](Index position, const Box& slab, Range within, double* values) {
    read_block_of(totals, map.array_of(position), map.block_of(position).part(slab), values);
    map.split(splitter, position, within, values);
  };
  write_own_blocks(subject, given.value, make);
}

}  // namespace distop
