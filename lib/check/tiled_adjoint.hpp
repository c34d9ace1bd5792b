#pragma once

#include "check/inner_product.hpp"
#include "check/tiled_steps.hpp"

namespace distop {

// The adjoint test of one tensor, tile by tile. Its direction v is kept in the blocks of its
// gradient once those are judged, so it takes no memory of its own.
//
// In a chain, J is that of the steps which read the tensor, and dy is what they really got. By the
// chain rule, the tests of all tensors add up to that of the whole chain.
class TiledAdjoint {
 public:
  TiledAdjoint(TiledSteps& steps, int tensor);

  // A tile of the gradient: as the ranks hold it, and as it should be.
  void add_gradient(const reference::Patch& tile, const Array& got,
                    const reference::Estimate& want);

  // All processes call the rest. Of the two ways to get J v, this says which applies.
  bool takes_forward_pass() const { return cofactors_.has_value(); }
  // It reads the gradients of the tensors that follow, so it comes before their own tests.
  void use_derivative();
  // It overwrites all inputs and outputs. `intact` says which inputs have their own values.
  void use_forward_pass(const Wholes& wholes, std::vector<bool>& intact);
  // On the root. `undefined` says that some result of the case may overflow.
  Check check(bool undefined);

 private:
  const Tensor& tensor() const { return steps_->plan().tensors[index_]; }
  reference::Reader direction() const;
  void load_direction() const;

  TiledSteps* steps_;
  int index_;
  const Holdings* kept_;
  Source noise_;
  std::optional<std::vector<int>> cofactors_;
  Sides sides_;
};

}  // namespace distop
