#pragma once

#include <any>
#include <map>

#include "reference/engine/row_formula.hpp"

namespace distop::reference {

// The operands of a query, box by box and in row-major order.
class Source {
 public:
  explicit Source(const Query& query) : query_(&query) {}

  Array values(int input, const Box& box) const { return read(query_->inputs[input], box); }
  Array dy(const Box& box) const { return read(query_->output_gradients[0], box); }
  // Of a derivative.
  bool has_direction(int input) const {
    return !query_->directions.empty() && query_->directions[input];
  }
  Array direction(int input, const Box& box) const { return read(query_->directions[input], box); }

  // The same as Numbers. An input's carry its direction.
  Numbers numbers(int input, const Box& box) const;
  Numbers dy_numbers(const Box& box) const;

  // What an op keeps from one tile of a result for the next. It starts as T().
  template <typename T>
  T& kept() const {
    if (!kept_.has_value()) kept_ = T();
    return std::any_cast<T&>(kept_);
  }

 private:
  static Array read(const Reader& reader, const Box& box);

  const Query* query_;
  mutable std::any kept_;
};

// An op as loops over a tile of its result, which read whatever they need. It is for ops whose
// elements depend on indices, on other rows, or on more than two factors.
struct Plain {
  Dims y;
  std::function<Numbers(const Box& tile, const Source& source)> forward;
  std::function<Numbers(int input, const Box& tile, const Source& source)> backward;
  // By input in which the op is linear: see ReferenceOp::cofactors().
  std::map<int, std::vector<int>> cofactors = {};
  // The dimensions along which a tile reads beyond itself, so that it had better be whole there.
  Dims within = {};
  bool reads_whole_inputs = false;  // for any tile, so that tiles had better be few
};

std::unique_ptr<ReferenceOp> make_reference(const Problem& problem, Plain definition);

}  // namespace distop::reference
