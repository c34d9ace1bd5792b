#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/array.hpp"
#include "core/box.hpp"
#include "core/params.hpp"
#include "reference/rounding.hpp"

// The judge: plain float64 loops over whole tensors, with shape arithmetic of their own. It knows
// nothing of layouts, plans or kernels.
namespace distop::reference {

// A rank-wise tensor is one flat array: its members' tensors one after another, in grid order.
struct Members {
  Dims grid;
  std::vector<std::optional<Box>> boxes;  // none where a member holds nothing
};

struct Problem {
  std::string op;
  const Params& params;
  std::vector<const Array*> inputs;
  Members from;  // of a collective's input
  // Of a rank-wise output, only what the parameters leave open: the grid of a broadcast or a
  // sum_reduce, and the boxes of a halo_exchange.
  Members to;
};

// What an element should be, and how far rounding may take a correct result from it.
struct Estimate {
  Array value;
  std::vector<double> bound;  // empty where all is exact

  // A part of a sum may have overflowed the dtype; or an infinity may have met zero padding, which
  // one library multiplies and another skips.
  bool may_not_be_finite = false;

  double bound_at(Index i) const { return bound.empty() ? 0 : bound[i]; }
};

// Null stands for zeros.
using Arrays = std::vector<const Array*>;

// One op with its parameters and shapes.
class Model {
 public:
  virtual ~Model() = default;

  virtual std::vector<Estimate> forward(const Arrays& inputs,
                                        const std::vector<Precision>& precisions) const = 0;
  // The bounds of forward()'s first output, where `result` is already a fair value of it.
  virtual Estimate with_bounds(Array result, const Arrays& inputs,
                               const Precision& precision) const {
    return {std::move(result), std::move(forward(inputs, {precision})[0].bound)};
  }
  // The gradient of each input that has a precision.
  virtual std::vector<Estimate> backward(
      const Arrays& inputs, const Arrays& gradients,
      const std::vector<std::optional<Precision>>& precisions) const = 0;
  // The outputs' derivatives in the direction of `directions`.
  virtual std::vector<Estimate> derivative(const Arrays& inputs,
                                           const Arrays& directions) const = 0;

  // If the op is linear in `input`: which inputs must keep their values, the others being zero, for
  // the forward pass to be that linear map plus offset().
  virtual std::optional<std::vector<int>> cofactors(int /*input*/) const { return std::nullopt; }
  virtual std::optional<Array> offset() const { return std::nullopt; }
};

// Null for an op that has no reference here.
std::unique_ptr<Model> make_model(const Problem& problem);

}  // namespace distop::reference
