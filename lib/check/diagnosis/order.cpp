#include <numeric>

#include "check/diagnosis/symptoms.hpp"

namespace distop {
namespace {

using Permutation = std::vector<Index>;

// A cut that does not keep to the order of a dimension, as the indices of all parts one after
// another.
struct Interleaving {
  std::string name;
  Permutation order;
};

Interleaving interleaving_of(std::string name, Split split, Index length, Index parts,
                             bool reversed) {
  Interleaving cut{std::move(name), {}};
  for (Index n = 0; n < parts; ++n) {
    const Span part = part_of(Span(Range{0, length}), parts, reversed ? parts - 1 - n : n, split);
    part.for_each_range([&](Range range) {
      for (Index i = range.start; i < range.stop; ++i) cut.order.push_back(i);
    });
  }
  return cut;
}

std::vector<Interleaving> interleavings_of(Index length, Index parts) {
  std::vector<Interleaving> cuts;
  for (const Split split : common_splits_in_pieces(length, parts))
    cuts.push_back(interleaving_of(to_text(split), split, length, parts, /*reversed=*/false));
  cuts.push_back(interleaving_of("reversed", {Split::balanced}, length, parts, /*reversed=*/true));
  return cuts;
}

Permutation inverse_of(const Permutation& order) {
  Permutation inverse(order.size());
  for (Index i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return inverse;
}

// Whether each element holds what belongs at `source(offset)`.
template <typename Source>
bool is_taken_from(const WrongResult& wrong, const std::vector<double>& got, Source source) {
  for (Index i = 0; i < std::ssize(got); ++i) {
    if (!wrong.accepts(got[i], source(i))) return false;
  }
  reference::Estimate predicted{wrong.want().value, std::vector<double>(got.size())};
  for (Index i = 0; i < std::ssize(got); ++i) {
    predicted.value.values[i] = wrong.want().value.values[source(i)];
    predicted.bound[i] = wrong.want().bound_at(source(i));
  }
  return wrong.is_explained_by(predicted);
}

std::string interleaved(const WrongResult& wrong, const std::vector<double>& got, int dim) {
  const Index length = wrong.layout().shape[dim];
  const Index stride = row_major_strides(wrong.layout().shape)[dim];
  const auto is_in = [&](const Permutation& order) {
    return is_taken_from(wrong, got, [&](Index offset) {
      const Index i = offset / stride % length;
      return offset + (order[i] - i) * stride;
    });
  };
  for (const Index parts : rank_counts(wrong.plan())) {
    if (parts >= length) continue;
    for (const auto& [name, order] : interleavings_of(length, parts)) {
      const std::string cut = fmt::format("a {} cut of dimension {} into {}", name, dim, parts);
      if (is_in(order)) return "they lie as the blocks of " + cut + " do";
      if (is_in(inverse_of(order))) return "plain blocks were put together as those of " + cut;
    }
  }
  return "";
}

// The memory of the tensor with two dimensions swapped, read in the stated shape.
std::string transposed(const WrongResult& wrong, const std::vector<double>& got, int a, int b) {
  Dims shape = wrong.layout().shape;
  Dims strides = row_major_strides(shape);
  std::swap(shape[a], shape[b]);
  std::swap(strides[a], strides[b]);
  const auto source = [&](Index offset) { return dot(unravel(offset, shape), strides); };
  return is_taken_from(wrong, got, source) ? fmt::format("dimensions {} and {} are swapped", a, b)
                                           : "";
}

// Two samples of one distribution differ by about 1 / sqrt(n) once sorted, so only bounds well
// below that can tell.
bool has_same_values(const WrongResult& wrong, std::vector<double> got) {
  std::vector<double> want = wrong.want().value.values;
  if (!all_finite(got) || !all_finite(want)) return false;
  const auto squares_between = [&] {
    const auto square = [](long double a, long double b) { return (a - b) * (a - b); };
    return std::inner_product(got.begin(), got.end(), want.begin(), 0.0L, std::plus(), square);
  };
  const long double unsorted = squares_between();
  std::ranges::sort(got);
  std::ranges::sort(want);
  const double bound = wrong.want().bound.empty() ? 0 : std::ranges::max(wrong.want().bound);
  const auto is_near = [&](double a, double b) { return std::abs(a - b) <= bound; };
  return 100 * bound * std::sqrt(std::ssize(want)) < want.back() - want.front() &&
         std::ranges::equal(got, want, is_near) && 100 * 100 * squares_between() < unsorted;
}

}  // namespace

std::string in_other_ranks_order(const WrongResult& wrong) {
  constexpr std::size_t most_named = 4;
  const Layout& layout = wrong.layout();
  if (layout.summands() > 1 || layout.mesh.size() > most_ranks_to_match) return "";
  Words moved;
  std::vector<bool> is_taken(layout.mesh.size());
  for (Index position = 0; position < layout.mesh.size(); ++position) {
    const auto belongs_at = [&](Index place) {
      return !is_taken[place] && wrong.is_right_at(wrong.blocks()[position], place);
    };
    Index home = belongs_at(position) ? position : -1;
    for (Index other = 0; home < 0 && other < layout.mesh.size(); ++other) {
      if (belongs_at(other)) home = other;
    }
    if (home < 0) return "";
    is_taken[home] = true;
    if (home != position && moved.size() < most_named) {
      moved.push_back(fmt::format("rank {} holds the block of rank {}",
                                  layout.mesh.rank_at(position), layout.mesh.rank_at(home)));
    }
  }
  if (moved.empty()) return "";
  return "The blocks are right but in the wrong rank order: " + join(moved) + ".";
}

std::string in_other_order(const WrongResult& wrong) {
  const std::string same = "The values are right, but in another order";
  const std::vector<double> got = wrong.assembled();
  const auto is_assembled = [&](const WrongElement& e) { return got[e.offset] == e.got; };
  if (!wrong.has_only(is_assembled)) return "";
  const int ndim = wrong.map().rankwise() ? 0 : wrong.layout().shape.size();
  for (int d = 0; d < ndim; ++d) {
    std::string how = interleaved(wrong, got, d);
    for (int other = d + 1; how.empty() && other < ndim; ++other)
      how = transposed(wrong, got, d, other);
    if (!how.empty()) return fmt::format("{}: {}.", same, how);
  }
  return has_same_values(wrong, got) ? same + "." : "";
}

}  // namespace distop
