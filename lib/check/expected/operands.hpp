#pragma once

#include "check/subject/block_reader.hpp"
#include "check/subject/given.hpp"

namespace distop {

// The operands of a case's steps, patch by patch. What a fill defines is made again from its global
// indices. All else comes from the blocks, so each step is judged from the values that it got.
class Operands {
 public:
  Operands(Subject& subject, const reference::Resources& resources)
      : subject_(&subject), tile_(resources.most), small_(resources.light_tile()) {}

  const BlockReader& blocks(const Tensor& tensor, ValueId value);
  // An input of a step as the kernels got it, where that may differ from the exact combination of
  // its summands. Null otherwise.
  const BlockReader* received(const Use& use);
  // From now on `whole` is read for the value.
  void assume(ValueId value, Array whole) { wholes_[value] = std::move(whole); }

  // These must not outlive this object.
  reference::Reader reader_of(const Tensor& tensor, ValueId value);
  reference::Reader input_of(const Use& use);
  std::vector<reference::Reader> inputs_of(const Step& step);
  // All that reaches each output. It is empty for one that has no gradient.
  std::vector<reference::Reader> output_gradients_of(const Step& step);

 private:
  reference::Reader source_of(const Tensor& tensor, ValueId value);

  Subject* subject_;
  Index tile_;
  Index small_;  // a tensor of up to this many elements is read once, and kept
  std::map<ValueId, BlockReader> blocks_;
  WholeTensors wholes_;
};

// Whether the blocks of a given value combine to exactly what its fill or file says.
bool is_given_exactly(const Tensor& tensor, ValueId given);
// Whether Operands reads a given value from a live subject's blocks.
bool is_read_back(const Tensor& tensor, ValueId given);

// An empty reader gives zeros.
Array read_patch(const reference::Reader& reader, const reference::Patch& patch);

}  // namespace distop
