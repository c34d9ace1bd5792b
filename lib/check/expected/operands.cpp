#include "check/expected/operands.hpp"

#include "check/bounds.hpp"

namespace distop {

using reference::Patch;
using reference::Reader;

const BlockReader& Operands::blocks(const Tensor& tensor, ValueId value) {
  return blocks_.try_emplace(value, *subject_, value, tensor.rankwise(), tile_).first->second;
}

const BlockReader* Operands::received(const Use& use) {
  const Plan& plan = subject_->plan();
  if (!arrives_rounded(plan, use) || !subject_->shows(use.local)) return nullptr;
  return &blocks(plan.tensors[use.tensor], use.local);
}

Reader Operands::source_of(const Tensor& tensor, ValueId value) {
  const BlockReader& held = blocks(tensor, value);
  const bool is_input = tensor.role == Tensor::Role::input && value == tensor.value;
  const bool is_given = is_input || value == tensor.incoming;
  if (!is_given || subject_->live() == nullptr || is_read_back(tensor, value)) {
    return {.read = [&held](const Patch& patch, double* values) { held.read(patch, values); },
            .is_finite = [&held] { return held.is_finite(); }};
  }
  const NamedValue given{&tensor, value, is_input ? tensor.name : tensor.gradient_name()};
  const FillGenerator generator = given.generator(subject_->plan());
  return {.read = [&held, generator](const Patch& patch,
                                     double* values) { held.map().make(generator, patch, values); },
          .is_finite =
              [&held, generator] { return generator.is_finite(volume(held.map().whole_shape())); }};
}

Reader Operands::reader_of(const Tensor& tensor, ValueId value) {
  const BlockMap& map = blocks(tensor, value).map();
  if (!wholes_.contains(value)) {
    Reader source = source_of(tensor, value);
    if (volume(map.whole_shape()) > small_) return source;
    Array whole = Array::zeros(map.whole_shape());
    for (Index array = 0; array < map.arrays(); ++array) {
      const Patch all{array, map.box_of(array)};
      map.copy_in(read_patch(source, all).values.data(), all, whole.values);
    }
    assume(value, std::move(whole));
  }
  const Array& whole = wholes_.at(value);
  return {.read = [&map, &whole](const Patch& patch,
                                 double* values) { map.copy_out(whole.values, patch, values); },
          .is_finite = [&whole] { return all_finite(whole.values); }};
}

Reader Operands::input_of(const Use& use) {
  const Tensor& tensor = subject_->plan().tensors[use.tensor];
  Reader reader = reader_of(tensor, tensor.value);
  const BlockReader* local = received(use);
  if (local == nullptr) return reader;
  // The kernels got only what they read.
  reader.read = [combined = reader.read, local](const Patch& patch, double* values) {
    combined(patch, values);
    local->read(patch, values);
  };
  reader.is_finite = [combined = reader.is_finite, local] {
    return combined() && local->is_finite();
  };
  return reader;
}

std::vector<Reader> Operands::inputs_of(const Step& step) {
  std::vector<Reader> readers;
  readers.reserve(step.inputs.size());
  for (const Use& use : step.inputs) readers.push_back(input_of(use));
  return readers;
}

std::vector<Reader> Operands::output_gradients_of(const Step& step) {
  std::vector<Reader> readers;
  readers.reserve(step.outputs.size());
  for (const Use& use : step.outputs) {
    const Tensor& tensor = subject_->plan().tensors[use.tensor];
    readers.push_back(tensor.differentiable ? reader_of(tensor, tensor.gradient) : Reader{});
  }
  return readers;
}

bool is_given_exactly(const Tensor& tensor, ValueId given) {
  return given != tensor.value || !rounds_when_combined(tensor);
}

bool is_read_back(const Tensor& tensor, ValueId given) {
  return !FillGenerator::can_make(tensor.fill) || !is_given_exactly(tensor, given);
}

Array read_patch(const Reader& reader, const Patch& patch) {
  Array array = Array::zeros(patch.box.shape);
  if (reader) reader.read(patch, array.values.data());
  return array;
}

}  // namespace distop
