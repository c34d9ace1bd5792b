#include "kernels/attention.hpp"

#include "kernels/compute.hpp"

namespace distop {
namespace {

// [sequence, width]
View head_of(const View& view, Index batch, Index head) {
  return view.without_dim(0, batch).without_dim(0, head);
}

View rows_of(const View& matrix, Range rows) {
  return matrix.part({rows.start, 0}, {rows.length(), matrix.shape[1]});
}

View turned(const View& matrix) { return matrix.reordered({1, 0}); }

// Rows, or the columns of a turned view, lie densely.
Matrix matrix_of(const View& view, bool is_turned) {
  const int lines = is_turned ? 1 : 0;
  return {.data = view.data,
          .leading = std::max(view.strides[lines], view.shape[1 - lines]),
          .transposed = is_turned};
}

enum class Turn { first, second, neither };

// c = factor a b, of which one is transposed; perhaps added to c.
void multiply_tiles(Backend& backend, const View& a, const View& b, Turn turn, const View& c,
                    double factor, bool adds) {
  if (c.size() == 0) return;
  const View left = turn == Turn::first ? turned(a) : a;
  const View right = turn == Turn::second ? turned(b) : b;
  if (left.shape[1] == 0) {
    if (!adds) fill(backend, c, 0);
    return;
  }
  backend.gemm({.dtype = c.dtype,
                .m = c.shape[0],
                .n = c.shape[1],
                .k = left.shape[1],
                .a = matrix_of(left, turn == Turn::first),
                .b = matrix_of(right, turn == Turn::second),
                .c = matrix_of(c, false),
                .factor = factor,
                .adds = adds});
}

// One tile of one head's scores, with the rows of the operands that it was formed from.
struct ScoreTile {
  Index batch;
  Index head;
  Range queries;
  Range keys;
  View q;
  View k;
  View v;
  WeightsCall call;

  View of_queries(const View& view) const { return rows_of(head_of(view, batch, head), queries); }
};

// Both passes go through the same tiles, and so get the same scores to the bit.
class ScoreTiles {
 public:
  ScoreTiles(Backend& backend, const AttentionOperands& operands)
      : backend_(&backend),
        operands_(&operands),
        dtype_(accumulator_of(operands.q.dtype)),
        most_(backend.on_host() ? Dims{256, 512} : Dims{4096, 4096}),
        seen_(reinterpret_cast<const Range*>(
            backend.table(std::as_bytes(std::span(operands.seen))))) {
    // TF32 would be as coarse as the dtype.
    if (is_16_bit(operands.q.dtype)) full_precision_.emplace(backend);
  }

  Scratch room_for_a_tile() const {
    return {*backend_,
            dtype_,
            {std::min(most_[0], operands_->q.shape[2]), std::min(most_[1], operands_->k.shape[2])}};
  }
  StandIn widened(const View& matrix) const {
    StandIn wide(*backend_, matrix, dtype_, matrix.strides[1] != 1);
    wide.loaded();
    return wide;
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    const AttentionOperands& all = *operands_;
    const Scratch room = room_for_a_tile();
    for_each_index(all.q.shape.slice(0, 2), [&](const Dims& index) {
      const Index batch = index[0];
      const Index head = index[1];
      const StandIn q = widened(head_of(all.q, batch, head));
      const StandIn k = widened(head_of(all.k, batch, all.key_heads[head]));
      const StandIn v = widened(head_of(all.v, batch, all.key_heads[head]));
      for_each_seen_tile([&](Range queries, Range keys) {
        const View scores = View::dense(room.view.data, dtype_, {queries.length(), keys.length()});
        const ScoreTile tile{
            .batch = batch,
            .head = head,
            .queries = queries,
            .keys = keys,
            .q = rows_of(q.view(), queries),
            .k = rows_of(k.view(), keys),
            .v = rows_of(v.view(), keys),
            .call = {.scores = scores, .seen = seen_ + queries.start, .first_key = keys.start}};
        multiply_tiles(*backend_, tile.q, tile.k, Turn::second, scores, all.scale, false);
        visit(tile);
      });
    });
  }

 private:
  template <typename Visit>
  void for_each_seen_tile(Visit visit) const {
    const std::vector<Range>& seen = operands_->seen;
    for (Index next = 0; next < std::ssize(seen);) {
      Range queries{next, next + 1};
      Range keys = seen[next];
      for (; queries.stop < std::ssize(seen) && queries.length() < most_[0]; ++queries.stop) {
        const Range more = seen[queries.stop];
        // A query that sees nothing, or keys that lie far on, starts anew.
        if (keys.empty() || more.empty() || more.stop - keys.stop > most_[1]) break;
        keys = hull_of(keys, more);
      }
      for (Index first = keys.start; first < keys.stop; first += most_[1])
        visit(queries, Range{first, std::min(first + most_[1], keys.stop)});
      next = queries.stop;
    }
  }

  Backend* backend_;
  const AttentionOperands* operands_;
  DType dtype_;
  Dims most_;  // queries and keys in a tile: what stays in a core's cache, or fills a GPU
  const Range* seen_;
  std::optional<WithoutTf32> full_precision_;
};

bool has_scores(const AttentionOperands& operands) {
  return volume(operands.q.shape.slice(0, 3)) > 0 && operands.k.shape[2] > 0;
}

}  // namespace

// The first finite score wipes out that total. With none it stays, and y is 0 / 1.
void start_softmax(Backend& backend, const RunningSoftmax& softmax) {
  fill(backend, softmax.y, 0);
  fill(backend, softmax.top, -formula::infinity);
  fill(backend, softmax.total, 1);
}

void attend(Backend& backend, const AttentionOperands& operands, const RunningSoftmax& softmax) {
  if (!has_scores(operands)) return;
  ScoreTiles(backend, operands).for_each([&](ScoreTile tile) {
    tile.call.top = tile.of_queries(softmax.top);
    tile.call.total = tile.of_queries(softmax.total);
    tile.call.y = tile.of_queries(softmax.y);
    backend.weigh(tile.call);
    multiply_tiles(backend, tile.call.scores, tile.v, Turn::neither, tile.call.y, 1, true);
  });
}

void finish_softmax(Backend& backend, const RunningSoftmax& softmax) {
  map(backend, Formula::div, softmax.y, {softmax.y, softmax.total});
}

void attend_backward(Backend& backend, const AttentionOperands& operands,
                     const AttentionGradients& gradients) {
  if (!has_scores(operands)) return;
  const ScoreTiles tiles(backend, operands);
  const Scratch room = tiles.room_for_a_tile();
  tiles.for_each([&](ScoreTile tile) {
    const auto of_keys = [&](const View& view) {
      return rows_of(head_of(view, tile.batch, operands.key_heads[tile.head]), tile.keys);
    };
    const StandIn dy = tiles.widened(tile.of_queries(gradients.dy));
    const View& weights = tile.call.scores;
    const View dscores = View::dense(room.view.data, weights.dtype, weights.shape);
    multiply_tiles(backend, dy.view(), tile.v, Turn::second, dscores, 1, false);
    tile.call.top = tile.of_queries(gradients.top);
    tile.call.total = tile.of_queries(gradients.total);
    tile.call.dots = tile.of_queries(gradients.dots);
    tile.call.dscores = dscores;
    backend.weigh_backward(tile.call);

    const double scale = operands.scale;
    if (gradients.dq.size() > 0)
      multiply_tiles(backend, dscores, tile.k, Turn::neither, tile.of_queries(gradients.dq), scale,
                     true);
    if (gradients.dk.size() > 0)
      multiply_tiles(backend, dscores, tile.q, Turn::first, of_keys(gradients.dk), scale, true);
    if (gradients.dv.size() > 0)
      multiply_tiles(backend, weights, dy.view(), Turn::first, of_keys(gradients.dv), 1, true);
  });
}

}  // namespace distop
