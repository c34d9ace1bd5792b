#include "reference/ops/families.hpp"
#include "reference/ops/shapes.hpp"

namespace distop::reference {
namespace {

// Calls `visit(line, elements)` for each line of a box along `axis`, with the elements' offsets.
template <typename Visit>
void for_each_line(const Dims& shape, int axis, Visit visit) {
  const Index inner = volume(shape.from(axis + 1));
  std::vector<Index> offsets(shape[axis]);
  for (Index line = 0; line < volume(shape.slice(0, axis)) * inner; ++line) {
    for (Index i = 0; i < shape[axis]; ++i)
      offsets[i] = (line / inner * shape[axis] + i) * inner + line % inner;
    visit(line, offsets);
  }
}

// Each element of the tile is the sum of the terms in `before`, and of those of its line within the
// tile up to itself: in their order, or else from the far end.
Numbers running_sums(const Box& tile, int axis, Range before, bool ascends,
                     const std::function<Numbers(const Box&)>& read) {
  if (volume(tile.shape) == 0) return {};
  std::vector<RunningSum> sums(volume(tile.shape) / tile.shape[axis]);
  const Index step = std::max<Index>(default_tile / 32 / std::ssize(sums), tile.shape[axis]);
  for (Index first = before.start; first < before.stop; first += step) {
    const Box slab = with_range(tile, axis, {first, std::min(first + step, before.stop)});
    const Numbers terms = read(slab);
    for_each_line(slab.shape, axis, [&](Index line, const std::vector<Index>& offsets) {
      sums[line].add(tabulate(offsets.size(), [&](std::size_t i) { return terms[offsets[i]]; }));
    });
  }
  // A rank may store its own running sums, and then add what came before it.
  constexpr double passes = 2;
  const double ranks = Computing::precision().ranks_per_statistic;
  Numbers numbers = read(tile);
  for_each_line(tile.shape, axis, [&](Index line, std::vector<Index> offsets) {
    if (!ascends) std::ranges::reverse(offsets);
    for (const Index offset : offsets) {
      sums[line].add({numbers[offset]});
      numbers[offset] = sums[line].total(ranks, passes);
    }
  });
  return numbers;
}

Plain cumsum(const Problem& problem) {
  const Dims& x = problem.inputs[0];
  const int axis = from_front(problem.params["axis"].integer(), x.size());
  const auto forward = [=](const Box& tile, const Source& source) {
    return running_sums(tile, axis, {0, tile.start[axis]}, /*ascends=*/true,
                        [&](const Box& box) { return source.numbers(0, box); });
  };
  const auto backward = [=](int, const Box& tile, const Source& source) {
    return running_sums(tile, axis, {tile.range(axis).stop, x[axis]}, /*ascends=*/false,
                        [&](const Box& box) { return source.dy_numbers(box); });
  };
  return {
      .y = x, .forward = forward, .backward = backward, .cofactors = {{0, {}}}, .within = {axis}};
}

}  // namespace

Family scan_ops() { return {define("cumsum", cumsum)}; }

}  // namespace distop::reference
