#pragma once

#include "check/dealing.hpp"
#include "check/given.hpp"

namespace distop {

// The operands of a case's steps, patch by patch. What a fill defines is made again from its global
// indices. All else comes from the blocks, so each step is judged from the values that it got.
class TileReaders {
 public:
  TileReaders(Courier& courier, Index most) : courier_(&courier), most_(most) {}

  const Holdings& held(const Tensor& tensor, ValueId value);
  // As the kernels got them, for a partial tensor whose summands round when they are combined.
  const Holdings* received(const Use& use);

  std::vector<reference::Reader> inputs_of(const Step& step);
  // All that reaches the tensor.
  reference::Reader gradient_of(const Tensor& tensor) { return reader_of(tensor, tensor.gradient); }
  reference::Reader reader_of(const Tensor& tensor, ValueId value);

 private:
  const Plan& plan() const { return courier_->executor().plan(); }
  bool is_finite(const Holdings& blocks);

  Courier* courier_;
  Index most_;
  std::map<ValueId, Holdings> holdings_;
};

Array read_patch(const reference::Reader& reader, const reference::Patch& patch);

}  // namespace distop
