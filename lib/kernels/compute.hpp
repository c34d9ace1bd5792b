#pragma once

#include <optional>
#include <vector>

#include "kernels/backend.hpp"

// The kernels as ops call them: on any views, empty or strided, and on either backend.
namespace distop {

// A dense block with memory of its own.
struct Scratch {
  Scratch(Backend& backend, DType dtype, const Dims& shape);

  Buffer memory;
  View view;
};

// Stands in for a view that a library cannot take as it is: dense, and of the given dtype.
class StandIn {
 public:
  StandIn(Backend& backend, const View& original, DType dtype, bool needed);

  const View& view() const { return copy_ ? copy_->view : original_; }
  const View& loaded() const;
  void write_back() const;

 private:
  Backend* backend_;
  View original_;
  std::optional<Scratch> copy_;
};

// Runs `action` on a call whose views are dense, of `dtype`, and aligned to that many bytes.
void with_dense_operands(Backend& backend, ConvCall call, DType dtype, Index alignment,
                         const std::function<void(const ConvCall&)>& action);

void copy(Backend& backend, const View& from, const View& to);
void fill(Backend& backend, const View& to, double value);

// result = formula(arguments..., constants...). Dimensions of length 1 broadcast, and those that
// only the result lacks are reduced.
void map(Backend& backend, Formula formula, const View& result, const std::vector<View>& arguments,
         const std::vector<double>& constants = {}, Reduce reduce = Reduce::sum);

// One of several maps over the same dimensions. It names its views by their places in a list.
struct MapStep {
  Formula formula;
  int result = 0;
  std::vector<int> arguments = {};
  std::vector<double> constants = {};
  Reduce reduce = Reduce::sum;
};

// Runs them in order, in as few passes over memory as the backend can. None writes what it, or an
// earlier one, reads.
void map(Backend& backend, const std::vector<MapStep>& steps, std::vector<View> views);
// What that asks of the backend, where no step is empty.
std::vector<MapCall> calls_of(const std::vector<MapStep>& steps, std::vector<View> views,
                              bool allows_float32);

// result = sum of a * b, as a matrix product. Each dimension longer than 1 belongs to
// at least two of the three.
void contract(Backend& backend, const View& a, const View& b, const View& result);

// The same for any number of factors, each dimension of which may be its own. The result repeats
// along a dimension that they all lack.
void contract(Backend& backend, std::vector<View> factors, const View& result);
// How many that takes, for views of these shapes.
double multiplications_of(const std::vector<Dims>& factors, const Dims& result);

void count_up(Backend& backend, const View& to, Index first, const Dims& steps);

enum class Towards { end, start };

// Running sums along `dim`. They begin with `start`, which has length 1 there and may broadcast.
void scan(Backend& backend, const View& from, const View& start, const View& to, int dim,
          Towards towards);

// Here y has the shape of the ids, and then the width.
void lookup(Backend& backend, Pass pass, const LookupCall& call);

// The adjoint of a stencil that reads `inputs` elements.
Stencil transposed(const Stencil& stencil, Index inputs);
void take(Backend& backend, const View& from, const View& to, const std::vector<Stencil>& stencils,
          double outside);
void resample(Backend& backend, const View& from, const View& to,
              const std::vector<Stencil>& stencils);

// Here windows count in the whole tensors, and whatever lies outside x's block is padding.
void max_pool(Backend& backend, Pass pass, const View& x, const View& y, const View& choice,
              const std::vector<Window>& windows);
void convolve(Backend& backend, ConvCall call);

}  // namespace distop
