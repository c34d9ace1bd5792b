#pragma once

#include "reference/engine/reference_op.hpp"
#include "reference/engine/statistics.hpp"

namespace distop::reference {

// What a formula may know of a whole row, of which it may see only a part. It must ask for the same
// statistics in the same order whatever the data.
//
// A formula is written for a whole row, but a long row comes in pieces, perhaps on several
// processes. Its statistics depend only on earlier ones, so the formula is run over all pieces once
// for each. For a softmax:
//
//              extreme(x)    sum(exp(x - max))    y
//   sweep 1    gathers       not reached          not reached
//   sweep 2    known         gathers              not reached
//   a tile     known         known                computed
//
// After a sweep, the processes merge what they have gathered. A formula that goes on past the
// statistic that is being gathered gets those of its piece alone, and its result is dropped;
// is_swept() only spares it that work. A short row is one piece and needs no sweep, for the same
// reason: the statistics of its piece are the row's.
class Row {
 public:
  struct Statistic {
    RunningSum sum;
    Extreme extreme;
  };

  // The first of `known` are complete. With `gathers`, the last takes this part's terms.
  Row(double length, const Number& divisor, std::span<Statistic> known, bool gathers)
      : length_(length), divisor_(&divisor), known_(known), gathers_(gathers) {}

  double length() const { return length_; }
  // See RowFormula.
  const Number& divisor() const { return *divisor_; }
  std::size_t asked() const { return asked_; }
  // Whether this sweep has what it came for, so that the formula may return anything. A helper that
  // others call must still return as many Numbers as ever.
  bool is_swept() const { return gathers_ && asked_ >= known_.size(); }

  Number sum(const NumberRow& terms);
  Extreme extreme(const NumberRow& row, double sign);

 private:
  template <typename Add>
  Statistic next(Add add);

  double length_;
  const Number* divisor_;
  std::span<Statistic> known_;
  bool gathers_;
  std::size_t asked_ = 0;
};

// The inputs, and the outputs' gradients, have one Number for each element of the row, repeated
// where they lack it. An output that has no gradient gives none.
using Inputs = std::vector<NumberRow>;

// An op written out in Numbers, row by row, which gives its derivative and its error bounds.
struct RowFormula {
  struct Tensor {
    Dims dims;  // the dimension of x that each of its own follows, or none
    // Whether it, or an input's gradient, is the sum of the formula's values over the dimensions
    // that it lacks. If not, an output that lacks any has one value for each row.
    bool summed = false;
    bool is_by_row = false;    // that sum has one term for each row
    double passes = 1;         // in which a library may form it: see most_passes
    bool has_gradient = true;  // of an output
  };
  // The dimensions of x that a row spans; none if any row will do.
  std::optional<Dims> within = {};
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::function<NumberRow(int output, const Inputs& inputs, Row& row)> forward;
  std::function<NumberRow(int input, const Inputs& inputs, const Inputs& dy, Row& row)> backward;
  bool has_jumps = false;  // see ReferenceOp
  // One more input follows the others: each element's index within its row, taken as flat.
  bool needs_indices = false;
  // Of an output that is summed. It may depend on inputs that have no gradient.
  std::function<Number(const Query&)> divisor = nullptr;
  // The shape of x, which is by default the first input.
  std::optional<Dims> space = {};

  static Tensor like(const Dims& x);
};

std::unique_ptr<ReferenceOp> make_reference(const Problem& problem, RowFormula definition);

// {f(0), f(1), ..., f(count - 1)}. Arithmetic on whole rows is several times as fast.
template <typename Function>
Numbers tabulate(Index count, Function f) {
  Numbers numbers(count);
  for (Index i = 0; i < count; ++i) numbers[i] = f(i);
  return numbers;
}

}  // namespace distop::reference
