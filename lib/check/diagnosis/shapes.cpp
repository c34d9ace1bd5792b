#include "check/diagnosis/symptoms.hpp"
#include "plan/halos.hpp"

namespace distop {
namespace {

std::string cut_otherwise(const Layout& layout, const BlockList& blocks) {
  const auto fits = [&](const Layout& other) {
    for (Index position = 0; position < layout.mesh.size(); ++position) {
      const Dims shape = other.local_shape(position);
      if (blocks[position].shape != shape && (volume(shape) > 0 || blocks[position].size() > 0))
        return false;
    }
    return true;
  };
  for (const Split::Kind kind : {Split::chunk, Split::balanced, Split::zigzag}) {
    Layout other = layout;
    for (int d = 0; d < layout.shape.size(); ++d) {
      if (coverage_of(layout.cuts[d], layout.shape[d]).is_exact())
        other.cuts[d] = cut_anew(layout.shape[d], layout.mesh, layout.cuts[d].axes, {}, {kind});
    }
    if (fits(layout) || !fits(other)) continue;
    return fmt::format(
        "The shapes are those of a {0} cut, which is not the stated one. Set \"split\": \"{0}\", "
        "or change the program.",
        split_names[kind]);
  }
  return "";
}

std::string shapes_reordered(const Layout& layout, const BlockList& blocks) {
  if (layout.mesh.size() > most_ranks_to_match) return "";
  std::vector<Dims> wanted(layout.mesh.size());
  for (Index position = 0; position < layout.mesh.size(); ++position)
    wanted[position] = layout.local_shape(position);
  const bool is_reordered = !std::ranges::equal(wanted, blocks, {}, {}, &Array::shape) &&
                            std::ranges::is_permutation(wanted, blocks, {}, {}, &Array::shape);
  return is_reordered ? "The shapes are right but in the wrong rank order." : "";
}

// Without its halo a rank loses the outputs whose windows reach into it, one for each stride. It
// may still have padded the tensor's own rim.
bool lacks_halo(const Halo& halo, int dim, Index missing, double stride) {
  const Index all = halo.before[dim] + halo.after[dim];
  const Index from_others = all - halo.padding_before[dim] - halo.padding_after[dim];
  const auto fits = [&](Index width) {
    return width > 0 &&
           std::abs(static_cast<double>(missing) - static_cast<double>(width) / stride) < 1;
  };
  return missing == 0 || (missing > 0 && (fits(all) || fits(from_others)));
}

std::string short_of_halo(const WrongResult& wrong) {
  const Layout& layout = wrong.layout();
  const Tensor& x = wrong.plan().tensors[wrong.plan().steps[wrong.result().step].inputs[0].tensor];
  if (!x.reach || x.layout->mesh != layout.mesh || x.layout->shape.size() != layout.shape.size())
    return "";
  bool has_halo_from_others = false;
  for (Index position = 0; position < layout.mesh.size(); ++position) {
    const Dims wanted = layout.local_shape(position);
    const Array& block = wrong.blocks()[position];
    if (block.shape.size() != wanted.size()) return "";
    const Halo halo = halo_at(*x.layout, *x.reach, position);
    for (int d = 0; d < wanted.size(); ++d) {
      const Index missing = wanted[d] - block.shape[d];
      const double ratio = static_cast<double>(x.layout->shape[d]) /
                           static_cast<double>(std::max<Index>(layout.shape[d], 1));
      const double stride =
          wrong.map().rankwise() ? 1 : std::min(ratio, std::max(std::floor(ratio), 1.0));
      if (!lacks_halo(halo, d, missing, stride)) return "";
      has_halo_from_others |= missing > 0 && x.layout->cuts[d].spans.size() > 1;
    }
  }
  if (!has_halo_from_others) return "";
  return fmt::format(
      "The blocks are short by what their halos would give: each rank used its own block of {} "
      "alone. `distop plan` shows what each needs.",
      x.name);
}

}  // namespace

std::string misshapen(const WrongResult& wrong) {
  std::string found = in_other_layout(wrong);
  if (found.empty()) found = cut_otherwise(wrong.layout(), wrong.blocks());
  if (found.empty()) found = shapes_reordered(wrong.layout(), wrong.blocks());
  return found.empty() ? short_of_halo(wrong) : found;
}

}  // namespace distop
