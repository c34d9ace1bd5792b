#include "check/tile_readers.hpp"

#include "check/rules.hpp"

namespace distop {

using reference::Patch;
using reference::Reader;

const Holdings& TileReaders::held(const Tensor& tensor, ValueId value) {
  return holdings_.try_emplace(value, *courier_, value, tensor.rankwise(), most_).first->second;
}

const Holdings* TileReaders::received(const Use& use) {
  const Tensor& tensor = plan().tensors[use.tensor];
  const Reduce reduce = tensor.layout->reduce;
  const bool differs = rounds_when_combined(tensor) && reduce != Reduce::max &&
                       reduce != Reduce::min && use.local != no_value && use.local != tensor.value;
  return differs ? &held(tensor, use.local) : nullptr;
}

bool TileReaders::is_finite(const Holdings& blocks) {
  bool finite = blocks.share_is_finite();
  team_among(*courier_, 1).combine(std::span(&finite, 1), [](bool& own, bool other) {
    own = own && other;
  });
  return finite;
}

Reader TileReaders::reader_of(const Tensor& tensor, ValueId value) {
  const Holdings& blocks = held(tensor, value);
  Reader reader{[&blocks](const Patch& patch, double* values) { blocks.read(patch, values); },
                [this, &blocks] { return is_finite(blocks); }};
  const bool is_input = tensor.role == Tensor::Role::input && value == tensor.value;
  const bool is_exact = is_input ? !rounds_when_combined(tensor) : value == tensor.incoming;
  if (!is_exact || !Source::can_make(tensor.fill)) return reader;
  const Source source = Given{&tensor, value, (is_input ? "" : "d") + tensor.name}.source(plan());
  reader.read = [&blocks, source](const Patch& patch, double* values) {
    blocks.placed().make(source, patch, values);
  };
  reader.is_finite = [source, count = volume(blocks.placed().whole_shape())] {
    return source.is_finite(count);
  };
  return reader;
}

std::vector<Reader> TileReaders::inputs_of(const Step& step) {
  std::vector<Reader> readers;
  for (const Use& use : step.inputs) {
    const Tensor& tensor = plan().tensors[use.tensor];
    Reader& reader = readers.emplace_back(reader_of(tensor, tensor.value));
    const Holdings* local = received(use);
    if (local == nullptr) continue;
    // The kernels got only what they read.
    reader.read = [combined = reader.read, local](const Patch& patch, double* values) {
      combined(patch, values);
      local->read(patch, values);
    };
    reader.is_finite = [this, combined = reader.is_finite, local] {
      return combined() && is_finite(*local);
    };
  }
  return readers;
}

Array read_patch(const Reader& reader, const Patch& patch) {
  Array array = Array::zeros(patch.box.shape);
  reader.read(patch, array.values.data());
  return array;
}

}  // namespace distop
