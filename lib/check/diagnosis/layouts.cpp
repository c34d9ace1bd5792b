#include "check/diagnosis/symptoms.hpp"

namespace distop {
namespace {

// By dimension, the mesh axes that cut it.
using Mapping = std::vector<Dims>;

Mapping mapping_of(const Layout& layout) {
  Mapping mapping;
  for (const Cut& cut : layout.cuts) mapping.push_back(cut.axes);
  return mapping;
}

// Each mesh axis cuts any dimension, or none. Those that share one do so in either order.
std::vector<Mapping> all_mappings(const Layout& stated) {
  constexpr int most_axes = 4;
  const int ndim = stated.shape.size();
  Dims axes;  // one of a single rank cuts nothing, wherever it is said to
  for (int axis = 0; axis < stated.mesh.shape().size(); ++axis) {
    if (stated.mesh.shape()[axis] > 1) axes.push_back(axis);
  }
  std::vector<Mapping> all;
  if (axes.size() > most_axes) return all;
  for_each_index(Dims::filled(axes.size(), ndim + 1), [&](const Dims& dims) {
    Mapping in_order(ndim);
    Mapping reversed(ndim);
    for (int i = 0; i < axes.size(); ++i) {
      if (dims[i] == ndim) continue;
      in_order[dims[i]].push_back(axes[i]);
      reversed[dims[i]].insert(0, axes[i]);
    }
    all.push_back(in_order);
    if (reversed != in_order) all.push_back(reversed);
  });
  return all;
}

// A layout as a scenario would state it.
struct Guess {
  Mapping mapping;
  std::vector<Split> splits;  // by dimension

  Layout layout_for(const WrongResult& wrong) const {
    Layout layout = replicated(wrong.layout().mesh, wrong.layout().shape);
    for (int d = 0; d < layout.shape.size(); ++d) {
      layout.cuts[d] = cut_further(layout.cuts[d], layout.mesh, mapping[d], splits[d]);
      layout.cuts[d].splits.assign(mapping[d].size(), splits[d]);
    }
    return layout;
  }
  bool explains(const WrongResult& wrong) const {
    const Layout layout = layout_for(wrong);
    return wrong.may_be_in(layout) && wrong.is_explained_as(layout);
  }
};

std::string mapping_text(const Mesh& mesh, const Mapping& mapping) {
  const auto axis_text = [&](Index axis) {
    return mesh.names().empty() ? std::to_string(axis) : '"' + mesh.names()[axis] + '"';
  };
  Words entries;
  for (const Dims& axes : mapping) {
    Words names;
    for (const Index axis : axes) names.push_back(axis_text(axis));
    if (axes.empty()) names = {"-1"};
    entries.push_back(axes.size() > 1 ? "[" + join(names) + "]" : names[0]);
  }
  return "[" + join(entries) + "]";
}

std::string advice(const WrongResult& wrong, const Guess& guess) {
  const TensorRequest* stated = wrong.plan().tensors[wrong.result().tensor].request;
  if (stated != nullptr && !stated->dim_names.empty()) {
    return fmt::format(
        "The values are right, but in another layout: {} would fit. State that, or change the "
        "program.",
        signature_text(guess.layout_for(wrong), stated->dim_names));
  }
  const Mesh& mesh = wrong.layout().mesh;
  Words splits;
  Words in_pieces;
  for (const Split split : guess.splits) {
    if (!split.is_plain() && mesh.extent(guess.mapping[splits.size()]) > 1)
      in_pieces.push_back(fmt::format("a {} cut of dimension {}", to_text(split), splits.size()));
    splits.push_back('"' + to_text(split) + '"');
  }
  const bool is_one_split = std::ranges::count(splits, splits[0]) == std::ssize(splits);
  const std::string kind =
      in_pieces.empty() ? ""
                        : fmt::format("these are the blocks of {}, so ", join(in_pieces, " and "));
  return fmt::format(
      R"(The values are right, but in another layout: {}"dims_mapping": {}, "split": {} would fit. )"
      "State that, or change the program.",
      kind, mapping_text(mesh, guess.mapping), is_one_split ? splits[0] : "[" + join(splits) + "]");
}

// One dimension is cut into pieces, and the others as `guess` has them.
std::optional<Guess> in_pieces(const WrongResult& wrong, const Guess& guess) {
  const Layout& stated = wrong.layout();
  for (int d = 0; d < stated.shape.size(); ++d) {
    if (stated.mesh.extent(guess.mapping[d]) == 1) continue;
    const Index parts = stated.mesh.shape()[guess.mapping[d][0]];
    for (const Split split : common_splits_in_pieces(stated.shape[d], parts)) {
      Guess other = guess;
      other.splits[d] = split;
      if (other.explains(wrong)) return other;
    }
  }
  return std::nullopt;
}

// The stated layout, with the split of its first axis for each dimension.
Guess as_stated(const Layout& layout) {
  Guess guess{mapping_of(layout), {}};
  for (const Cut& cut : layout.cuts)
    guess.splits.push_back(cut.splits.empty() ? layout.split : cut.splits[0]);
  return guess;
}

}  // namespace

std::vector<Split> common_splits_in_pieces(Index length, Index parts) {
  constexpr Index most_chunks = 8;
  constexpr Index longest_run = 4096;
  std::vector<Split> splits{{Split::zigzag}};
  // Where a strided cut is also cyclic, it is better known by this name up to a few chunks.
  const auto add_strided = [&](Index least, Index most) {
    for (Index chunks = least; chunks <= most && chunks * parts < length; ++chunks)
      splits.push_back({Split::strided, chunks});
  };
  add_strided(2, most_chunks / 2);
  for (Index run = 1; run <= longest_run && run * parts < length; run += run < 8 ? 1 : run)
    splits.push_back({Split::cyclic, run});
  add_strided(most_chunks / 2 + 1, most_chunks);
  return splits;
}

std::string in_other_layout(const WrongResult& wrong) {
  const Layout& stated = wrong.layout();
  if (wrong.map().rankwise() || stated.shape.empty() || stated.mesh.size() > most_ranks_to_match)
    return "";
  const Split other_split{stated.split.kind == Split::chunk ? Split::balanced : Split::chunk};
  const auto plain = [&](const Mapping& mapping, Split split) {
    return Guess{mapping, std::vector(stated.shape.size(), split)};
  };
  const std::vector<Mapping> mappings = all_mappings(stated);
  for (const Mapping& mapping : mappings) {
    for (const Split split : {stated.split, other_split}) {
      if (plain(mapping, split).explains(wrong)) return advice(wrong, plain(mapping, split));
    }
  }
  if (const auto found = in_pieces(wrong, as_stated(stated))) return advice(wrong, *found);
  for (const Mapping& mapping : mappings) {
    if (const auto found = in_pieces(wrong, plain(mapping, stated.split)))
      return advice(wrong, *found);
  }
  return "";
}

}  // namespace distop
