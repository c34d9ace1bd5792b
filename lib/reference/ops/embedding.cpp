#include "reference/ops/families.hpp"

namespace distop::reference {
namespace {

struct Embedding {
  static constexpr int ids = 0;
  static constexpr int w = 1;

  Dims tokens;
  Index rows;
  Index frozen;  // the row that is a constant, or none

  Numbers forward(const Box& tile, const Source& source) const {
    const int last = tokens.size();
    Numbers y;
    y.reserve(volume(tile.shape));
    const Array own = source.values(ids, {tile.start.slice(0, last), tile.shape.slice(0, last)});
    for (const double id : own.values) {
      const auto row = static_cast<Index>(id);
      // Only a fault puts an id out of range, and the check of the ids reports that.
      if (row < 0 || row >= rows) {
        y.resize(y.size() + tile.shape[last]);
        continue;
      }
      for (Number element : source.numbers(w, {{row, tile.start[last]}, {1, tile.shape[last]}})) {
        if (row == frozen) element.slope = 0;
        y.push_back(element);
      }
    }
    return y;
  }

  Numbers backward(const Box& tile, const Source& source) const {
    const Index width = tile.shape[1];
    auto& tokens_by_row = source.kept<std::vector<std::pair<Index, Index>>>();
    if (tokens_by_row.empty()) {
      const Array all = source.values(ids, whole_box(tokens));
      for (const double id : all.values)
        tokens_by_row.emplace_back(static_cast<Index>(id), std::ssize(tokens_by_row));
      std::ranges::sort(tokens_by_row);
    }
    const auto first_from = [&](Index row) {
      return std::ranges::lower_bound(tokens_by_row, std::pair<Index, Index>(row, 0));
    };
    std::map<Index, std::vector<RunningSum>> hit;
    for (const auto& [row, token] :
         std::span(first_from(tile.start[0]), first_from(tile.range(0).stop))) {
      if (row == frozen) continue;
      Box box{unravel(token, tokens), Dims::filled(tokens.size(), 1)};
      box.push_back(tile.range(1));
      const Numbers dy = source.dy_numbers(box);
      std::vector<RunningSum>& sums = hit.try_emplace(row, width).first->second;
      for (Index column = 0; column < width; ++column) sums[column].add({dy[column]});
    }
    Numbers dw(volume(tile.shape));
    for (const auto& [row, sums] : hit) {
      // PyTorch's CPU kernel adds token by token, in the dtype.
      for (Index column = 0; column < width; ++column) {
        dw[(row - tile.start[0]) * width + column] =
            sums[column].total(Computing::precision().ranks_per_sum, HUGE_VAL);
      }
    }
    return dw;
  }
};

Plain embedding(const Problem& problem, bool has_padding) {
  const Dims& table = problem.inputs[Embedding::w];
  Embedding op{.tokens = problem.inputs[Embedding::ids], .rows = table[0], .frozen = none};
  if (has_padding && problem.params.has("padding_idx"))
    op.frozen = (problem.params["padding_idx"].integer() + table[0]) % table[0];
  Plain plain{
      .y = joined(op.tokens, {table[1]}),
      .forward = [op](const Box& tile, const Source& source) { return op.forward(tile, source); },
      .backward = [op](int, const Box& tile,
                       const Source& source) { return op.backward(tile, source); }};
  // A forward pass would pass on the direction in the frozen row too.
  if (op.frozen == none) plain.cofactors[Embedding::w] = {Embedding::ids};
  return plain;
}

}  // namespace

Family embedding_ops() {
  const auto with = [](bool has_padding) {
    return define("embedding",
                  [=](const Problem& problem) { return embedding(problem, has_padding); });
  };
  return {with(true).mistaken_for(
      with(false), "It is what a gradient for the row padding_idx gives. That row has none.")};
}

}  // namespace distop::reference
