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

using ReadTerms = std::function<Numbers(const Box&)>;

// The lines through some tiles. A place along them counts from where the scan starts.
struct Lines {
  Box whole;
  int axis = 0;
  bool ascends = true;
  // At the multiples of a step, as far as they were needed, so that no tile starts from the top.
  std::vector<std::vector<RunningSum>> checkpoints = {};

  void add_terms(Range places, const ReadTerms& read, std::vector<RunningSum>& sums) const {
    const Index length = whole.shape[axis];
    const Index step = std::max<Index>(default_tile / 32 / std::ssize(sums), 1);
    for (Index first = places.start; first < places.stop; first += step) {
      const Index stop = std::min(first + step, places.stop);
      const Box slab = with_range(
          whole, axis, ascends ? Range{first, stop} : Range{length - stop, length - first});
      const Numbers terms = read(slab);
      for_each_line(slab.shape, axis, [&](Index line, const std::vector<Index>& offsets) {
        sums[line].add(tabulate(std::ssize(offsets), [&](Index i) { return terms[offsets[i]]; }));
      });
    }
  }

  std::vector<RunningSum> sums_before(Index place, const ReadTerms& read) {
    constexpr Index most_checkpoints = 32;
    const Index step = ceil_div(whole.shape[axis], most_checkpoints);
    if (checkpoints.empty()) checkpoints.emplace_back(volume(whole.shape) / whole.shape[axis]);
    for (Index known = std::ssize(checkpoints); known <= place / step; ++known) {
      checkpoints.push_back(checkpoints.back());
      add_terms({(known - 1) * step, known * step}, read, checkpoints.back());
    }
    std::vector<RunningSum> sums = checkpoints[place / step];
    add_terms({place / step * step, place}, read, sums);
    return sums;
  }
};

// Each element of the tile is the sum of its line's terms up to itself: in their order, or else
// from the far end.
Numbers running_sums(const Box& tile, int axis, Index length, bool ascends, const Source& source,
                     const ReadTerms& read) {
  if (volume(tile.shape) == 0) return {};
  const Box whole = with_range(tile, axis, {0, length});
  auto& lines = source.kept<Lines>();
  if (lines.whole != whole) lines = {whole, axis, ascends};
  std::vector<RunningSum> sums =
      lines.sums_before(ascends ? tile.start[axis] : length - tile.range(axis).stop, read);
  // A program may scan in a tree, and store each level on its way up and down. And a rank may store
  // its own running sums, and then add what came before it.
  const double passes = 2 + 2 * std::log2(static_cast<double>(length));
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
    return running_sums(tile, axis, x[axis], /*ascends=*/true, source,
                        [&](const Box& box) { return source.numbers(0, box); });
  };
  const auto backward = [=](int, const Box& tile, const Source& source) {
    return running_sums(tile, axis, x[axis], /*ascends=*/false, source,
                        [&](const Box& box) { return source.dy_numbers(box); });
  };
  return {
      .y = x, .forward = forward, .backward = backward, .cofactors = {{0, {}}}, .within = {axis}};
}

}  // namespace

Family scan_ops() { return {define("cumsum", cumsum)}; }

}  // namespace distop::reference
