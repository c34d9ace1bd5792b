#pragma once

#include "kernels/calls.hpp"
#include "kernels/cpu/vector_math.hpp"

// A formula is evaluated on pieces that stay in the first cache. Arguments that are not plain rows
// of the arithmetic's type are converted on the way, so each formula is compiled once for float and
// once for double, and not for each mix of dtypes.
namespace distop::cpu {

constexpr Index piece_size = 2048;

// A box in the last two dimensions of a call.
struct Piece {
  Dims first;
  Index rows;
  Index columns;
};

// The rows of a piece, each in whole vectors.
template <typename T>
struct Rows {
  T* data;
  Index step;

  T* operator[](Index row) const { return data + row * step; }
};

// `shape` has at least two dimensions.
template <typename Visit>
void for_each_piece(const Dims& shape, Visit visit) {
  const int last = shape.size() - 1;
  const Index length = shape[last];
  // Only whole vectors can be read in place, so a long row's ragged end is a piece of its own.
  const Index body = length < 8 * vector_length ? length : length - length % vector_length;
  const Index rows = std::max<Index>(piece_size / in_whole_vectors(body), 1);
  for_each_index(shape.slice(0, last - 1), [&](const Dims& outer) {
    Piece piece{joined(outer, {0, 0}), 0, 0};
    for (Index row = 0; row < shape[last - 1]; row += rows) {
      piece.first[last - 1] = row;
      piece.rows = std::min(rows, shape[last - 1] - row);
      for (Index column = 0; column < length; column += piece.columns) {
        piece.first[last] = column;
        piece.columns = std::min(piece_size, (column < body ? body : length) - column);
        visit(static_cast<const Piece&>(piece));
      }
    }
  });
}

// A call's formula in T, which is float or double.
template <typename T>
class PieceFormula {
 public:
  struct Argument {
    Rows<const T> rows;
    Index mask;  // of a column: 0 where one vector stands for its whole row
  };
  struct Task {
    std::array<Argument, max_arguments + 1> arguments;
    Rows<T> results;
    Index rows;
    Index columns;
    bool streams;
  };

  explicit PieceFormula(const MapCall& call);

  // Both return whether all values are finite. With `streams` they go to memory past the caches,
  // where their alignment allows.
  bool evaluate_into(const Piece& piece, Rows<T> results, bool streams);
  // The values lie in values() until the next call. Beyond the end of a row they are `padding`.
  bool evaluate(const Piece& piece, T padding);
  Rows<const T> values() const { return values_; }

 private:
  using Room = std::array<T, piece_size>;

  Argument load(const View& view, const Piece& piece, Room& room, bool low_part);

  const MapCall* call_;
  bool (*function_)(const Task& task);
  int low_part_ = 0;  // its place among the arguments; 0 if the formula takes none
  Task task_;
  Rows<const T> values_{};
  alignas(64) std::array<Room, max_arguments + 2> rooms_;
};

// For a call that does not reduce.
void store_values(const MapCall& call, bool streams);

}  // namespace distop::cpu
