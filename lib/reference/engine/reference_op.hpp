#pragma once

#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/array.hpp"
#include "core/params.hpp"
#include "core/tiles.hpp"
#include "reference/engine/storage_error.hpp"

// The reference: plain float64 loops over global indices, with shape arithmetic of their own. It
// knows nothing of layouts, plans or kernels. It computes any tile of any result from pieces of the
// operands, so no whole tensor has to exist anywhere.
namespace distop::reference {

// The ranks of a rank-wise tensor, in grid order.
struct Members {
  Dims grid;
  std::vector<std::optional<Dims>> shapes;  // none where a member holds nothing
};

// One rank's block of a tensor, and how the scenario came to it.
struct Shard {
  struct Part {
    Index index;
    Index count;
    std::string split;  // its name
    Index split_count;  // the number in cyclic(n) or strided(n)
  };

  // By dimension, in local order. Where it holds nothing there is one empty range.
  std::vector<std::vector<Range>> ranges;
  std::vector<std::vector<Part>> parts;  // by dimension: its part of each cut, the outermost first
};

// An op's parameters and inputs, as the scenario states them.
struct Problem {
  const Params& params;
  std::vector<Dims> inputs;        // their shapes
  Members from = {};               // of a collective's input
  Dims to_grid = {};               // that the scenario states for the output
  std::vector<Shard> shards = {};  // of the first input, for a lookalike or if it turns rank-wise
};

// A tensor is one array, or if rank-wise one for each member that holds any.
struct Form {
  std::vector<Dims> shapes;
  bool rankwise = false;
};

Form form_of_members(const Members& members);

// A box in one of a tensor's arrays.
struct Patch {
  Index array = 0;
  Box box;
};

// For a map of what has been computed.
std::vector<Index> key_of(const Patch& patch);

// The bound of a NaN that a result must not match either.
constexpr double nothing_is_right = -HUGE_VAL;

// What an element should be, and how far rounding may take a correct result from it.
struct Estimate {
  Array value;
  std::vector<double> bound;  // empty where all is exact
  // Where a correct result may not be finite: a part of its sum may have overflowed the dtype, or
  // an infinity may have met zero padding, which one library multiplies and another skips.
  std::vector<bool> excused = {};
  double drift = 0;               // the share by which all elements may err in the same direction
  std::vector<Noise> noise = {};  // only where a program may store intermediates in 16 bits

  double bound_at(Index i) const { return bound.empty() ? 0 : bound[i]; }
  // With no more known of it, an error may reach its bound in all elements at once.
  Noise noise_at(Index i) const { return noise.empty() ? Noise{0, bound_at(i)} : noise[i]; }
  bool is_excused(Index i) const { return !excused.empty() && excused[i]; }
  void excuse(Index i) {
    excused.resize(value.size());
    excused[i] = true;
  }
};

// Where an operand's elements come from. An empty one stands for zeros.
struct Reader {
  std::function<void(const Patch& patch, double* values)> read;
  std::function<bool()> is_finite;  // the whole tensor; asked only while an Evaluator is made

  explicit operator bool() const { return read != nullptr; }
};

// Asks for an output, for its derivative in the direction of `directions`, or for the gradient that
// an input gets from `output_gradients`.
struct Query {
  enum class Kind { output, derivative, gradient };

  Kind kind;
  int index;
  Precision precision;  // a derivative is as good as the reference, and ignores it
  std::vector<Reader> inputs;
  std::vector<Reader> directions = {};
  std::vector<Reader> output_gradients = {};
  // Of an op that gives it a place_of(): `inputs` and `directions` hold this input's alone.
  std::optional<int> only_input = {};
};

// Those who share the terms of the same sums. Each takes some of the pieces.
struct Team {
  using Include = std::function<void(const std::byte* theirs)>;

  Index place = 0;
  Index size = 1;
  // Leaves every member's `own` as the first member's is once it has included all others.
  std::function<void(std::span<std::byte> own, const Include& include)> pool;

  bool takes(Index piece) const { return piece % size == place; }
  template <typename T, typename Merge>
  void combine(std::span<T> own, Merge merge) const {
    if (!pool) return;
    pool(std::as_writable_bytes(own), [&](const std::byte* theirs) {
      for (std::size_t i = 0; i < own.size(); ++i) {
        T other;
        std::memcpy(&other, theirs + i * sizeof(T), sizeof(T));
        merge(own[i], other);
      }
    });
  }
};

struct Multiplier;

struct Resources {
  Index most = default_tile;  // elements in a tile; the pieces of its operands are of that order
  Team everyone = {};         // all who make this Evaluator
  const Multiplier* multiplier = nullptr;  // takes matrix products and convolutions off the loops

  // Loops that do little with each element are fastest on tiles that stay in the cache.
  Index light_tile() const { return std::max<Index>(most / 32, std::min<Index>(most, 64)); }
};

// Computes one result.
class Evaluator {
 public:
  virtual ~Evaluator() = default;

  virtual Index tile_size() const = 0;
  // About what reading the operands of a tile costs, in elements.
  virtual double cost(const Patch& tile) const = 0;
  virtual Estimate evaluate(const Patch& tile, const Team& team) = 0;
};

// Starting a run of consecutive elements costs as much as reading a few dozen.
double cost_of_reading(const Dims& part, const Dims& whole);

// Serves tiles of a result that is known whole.
std::unique_ptr<Evaluator> evaluator_of(Estimate whole);

// One op with its parameters and shapes. It must outlive its evaluators.
class ReferenceOp {
 public:
  ReferenceOp(const Problem& problem, std::vector<Form> outputs);
  virtual ~ReferenceOp() = default;

  const std::vector<Form>& inputs() const { return inputs_; }
  const std::vector<Form>& outputs() const { return outputs_; }
  const Form& form_of(const Query& query) const {
    return (query.kind == Query::Kind::gradient ? inputs_ : outputs_)[query.index];
  }

  virtual std::unique_ptr<Evaluator> evaluator(Query query, const Resources& resources) const = 0;

  // If the op is linear in `input`: which inputs must keep their values, the others being zero, for
  // the forward pass to be that linear map, plus what it makes of zeros if has_offset().
  virtual std::optional<std::vector<int>> cofactors(int /*input*/) const { return std::nullopt; }
  // If the op sets many inputs side by side: the box of its output that `input` has to itself. To
  // ask about each with all the others would cost the square of their number.
  virtual std::optional<Box> place_of(int /*input*/) const { return std::nullopt; }
  virtual bool has_offset() const { return false; }
  // Whether the least change of an input can make its gradient jump, as at a tie.
  virtual bool has_jumps() const { return false; }
  // Of a matrix product or a convolution: how many multiplications its forward pass takes.
  virtual double products() const { return 0; }

 private:
  std::vector<Form> inputs_;
  std::vector<Form> outputs_;
};

}  // namespace distop::reference
