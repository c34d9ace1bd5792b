#pragma once

#include "kernels/calls.hpp"
#include "kernels/cpu/streaming.hpp"
#include "kernels/cpu/vector_math.hpp"

// A formula is evaluated on pieces that stay in the first cache. Arguments that are not plain rows
// of the arithmetic's type are converted on the way, so each formula is compiled once for float and
// once for double, and not for each mix of dtypes.
namespace distop::cpu {

constexpr Index piece_size = 4096;
// The innermost loop takes this many elements of a row, and a repeated argument is this long.
constexpr Index longest_run = 128;
constexpr int most_fetched = 3;  // arguments that are fetched ahead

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

// What a piece gives a reduction. Beyond the end of a row its last vector is neutral.
template <typename T>
struct Terms {
  Rows<const T> values;
  Index rows;
  Index columns;
  bool are_sound;  // if not, float32 may have overflowed
};

// Some terms of a sum are added as they are made: the runs of each row, or the rows of the piece.
enum class Fold { nothing, runs, rows };

// The call has at least two dimensions.
template <typename Visit>
void for_each_piece(const MapCall& call, Visit visit) {
  const Dims& shape = call.shape();
  const int last = shape.size() - 1;
  const Index length = shape[last];
  // Only whole vectors can be read in place, so a long row's ragged end is a piece of its own.
  const Index body = length < longest_run ? length : length - length % vector_length;
  // Sums down the columns take several rows at a time.
  const bool is_tall = call.reduces(last - 1) && !call.reduces(last);
  const Index widest = is_tall ? piece_size / 4 : piece_size;
  const Index rows = piece_size / std::min(in_whole_vectors(body), widest);
  for_each_index(shape.slice(0, last - 1), [&](const Dims& outer) {
    Piece piece{joined(outer, {0, 0}), 0, 0};
    for (Index row = 0; row < shape[last - 1]; row += rows) {
      piece.first[last - 1] = row;
      piece.rows = std::min(rows, shape[last - 1] - row);
      for (Index column = 0; column < length; column += piece.columns) {
        piece.first[last] = column;
        piece.columns = std::min(widest, (column < body ? body : length) - column);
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
    Index mask;  // of a column: 0 where one run stands for its whole row
  };
  struct Task {
    std::array<Argument, max_arguments + 1> arguments;
    std::array<Rows<const T>, most_fetched> fetched;
    int fetched_count;
    // 16-bit views. The formula fetches a piece ahead in them, or converting would wait for memory.
    std::array<Rows<const std::uint16_t>, most_fetched + 1> narrow;
    int narrow_count;
    Rows<T> results;
    Index rows;
    Index columns;
    Fold fold;
  };

  explicit PieceFormula(const MapCall& call);

  // Returns whether all values are finite. With `streams` they go to memory past the caches, where
  // their alignment allows.
  bool evaluate_into(const Piece& piece, Rows<T> results, bool streams);
  // They last until the next call.
  Terms<T> terms_of(const Piece& piece);

 private:
  using Room = std::array<T, piece_size>;

  Argument load(const View& view, const Piece& piece, Room& room, bool low_part);
  void choose_fetched(const Piece& piece);
  bool run(const Piece& piece, Rows<T> results, Fold fold, bool streams);

  const MapCall* call_;
  bool (*function_)(const Task& task);
  int low_part_ = 0;  // its place among the arguments; 0 if the formula takes none
  Task task_;
  alignas(64) std::array<Room, max_arguments + 2> rooms_;
};

// For a call that does not reduce.
void store_values(const MapCall& call, bool streams);

}  // namespace distop::cpu
