#include "reference/engine/selection.hpp"

namespace distop::reference {

std::vector<Index> Selection::choose(const Boxes& boxes) {
  x_.read(query_->inputs[0], {0, boxes[1]});
  const std::vector<double>& x = x_.values;
  std::vector<Index> chosen(volume(boxes[0].shape), none);
  std::vector<double> largest(chosen.size());
  for_each_run(*term_, boxes, boxes, [&](const Run& run) {
    for (Index i = 0; i < run.count; ++i) {
      Index& best = chosen[run.at[0] + i * run.step[0]];
      double& value = largest[run.at[0] + i * run.step[0]];
      const Index at = run.at[1] + i * run.step[1];
      // As arithmetic, since a branch on random data is mostly mispredicted.
      const Index replaces = Index{best == none} | Index{x[at] > value} | Index{std::isnan(x[at])};
      best += replaces * (at - best);
      value = x[best];
    }
  });
  return chosen;
}

void Selection::add(Sums& sums, const Boxes& boxes, const Box& tile) {
  if (query_->kind != Query::Kind::gradient) {
    const std::vector<Index> chosen = choose(boxes);
    const bool is_output = query_->kind == Query::Kind::output;
    if (!is_output) other_.read(query_->directions[0], {0, boxes[1]});
    const Factor& factor = is_output ? x_ : other_;
    sums.expect(factor, nullptr, true);
    for_each_shared_run(boxes[0], tile, [&](Index from, Index to, Index count) {
      for (Index i = 0; i < count; ++i) {
        if (chosen[from + i] != none) sums.add(to + i, factor.values[chosen[from + i]]);
      }
    });
    return;
  }

  other_.read(query_->output_gradients[0], {0, boxes[0]});
  sums.expect(other_, nullptr, true);
  const Index outputs = volume(boxes[0].shape);
  if (volume(boxes[1].shape) / outputs > many_) {
    std::vector<Index>& chosen = kept_[key_of({0, boxes[0]})];
    if (chosen.empty()) chosen = choose(boxes);
    for (Index i = 0; i < outputs; ++i) {
      if (chosen[i] == none) continue;
      const Box element{index_in(boxes[1], chosen[i]), Dims::filled(tile.shape.size(), 1)};
      for_each_shared_run(element, tile,
                          [&](Index, Index to, Index) { sums.add(to, other_.values[i]); });
    }
    return;
  }
  const std::vector<Index> chosen = choose(boxes);
  std::vector<Index> in_tile(x_.values.size(), none);
  for_each_shared_run(boxes[1], tile, [&](Index from, Index to, Index count) {
    for (Index i = 0; i < count; ++i) in_tile[from + i] = to + i;
  });
  for (Index i = 0; i < outputs; ++i) {
    if (chosen[i] != none && in_tile[chosen[i]] != none)
      sums.add(in_tile[chosen[i]], other_.values[i]);
  }
}

}  // namespace distop::reference
