#include "check/diagnosis.hpp"

#include "check/allclose.hpp"

namespace distop {
namespace {

constexpr Index most_ranks_to_match = 256;

class Symptoms {
 public:
  Symptoms(const Plan& plan, const BlockMap& map, const BlockList& blocks,
           const reference::Estimate& want)
      : plan_(plan), map_(map), layout_(map_.layout()), blocks_(blocks), want_(want) {}

  std::string scaled() const {
    std::vector<Index> counts{plan_.world_size};
    for (const Tensor& tensor : plan_.tensors) {
      counts.push_back(tensor.layout->mesh.size());
      for (const Index extent : tensor.layout->mesh.shape()) counts.push_back(extent);
    }
    for (const Index count : counts) {
      const auto p = static_cast<double>(count);
      if (count > 1 && fits(layout_, blocks_, 1 / p)) {
        return fmt::format(
            "It is {} times the right result: something that the ranks share was added once per "
            "rank, or a sum should be an average.",
            count);
      }
      if (count > 1 && fits(layout_, blocks_, p)) {
        return fmt::format(
            "It is 1/{} of the right result: an average was taken where a sum is needed.", count);
      }
    }
    return "";
  }

  std::string unsummed() const {
    const Dims replicas = map_.rankwise() ? Dims{} : layout_.replica_axes();
    for (unsigned choice = 1; choice < 1U << replicas.size(); ++choice) {
      Layout partial = layout_;
      Dims axes;
      for (int i = 0; i < replicas.size(); ++i) {
        if ((choice >> i & 1U) != 0) axes.push_back(replicas[i]);
      }
      partial.partial = joined(partial.partial, axes);
      if (partial.summands() > layout_.summands() && fits(partial, blocks_)) {
        return fmt::format(
            "The ranks along mesh axes {} hold summands that were never summed: together they give "
            "the right result. Add an all-reduce, or state the layout as partial.",
            to_text(axes));
      }
    }
    return "";
  }

  std::string misordered() const {
    if (layout_.summands() > 1 || layout_.mesh.size() > most_ranks_to_match) return "";
    Words moved;
    for (Index position = 0; position < layout_.mesh.size(); ++position) {
      Index home = fits_at(blocks_[position], position) ? position : -1;
      for (Index other = 0; home < 0 && other < layout_.mesh.size(); ++other) {
        if (fits_at(blocks_[position], other)) home = other;
      }
      if (home < 0) return "";
      if (home != position && moved.size() < 4) {
        moved.push_back(fmt::format("rank {} holds the block of rank {}",
                                    layout_.mesh.rank_at(position), layout_.mesh.rank_at(home)));
      }
    }
    return "The blocks are right but in the wrong rank order: " + join(moved) + ".";
  }

  std::string replicas_differ() const {
    if (map_.replicas() == 1) return "";
    const std::vector<CombinedBlock> blocks = combine(layout_, blocks_, plan_.source->dtype);
    const auto is_right = [&](const CombinedBlock& block) {
      return fits_at(block.values, block.position);
    };
    const auto wrong = std::ranges::find_if_not(blocks, is_right);
    for (const CombinedBlock& other : blocks) {
      if (wrong == blocks.end() || layout_.block(other.position) != layout_.block(wrong->position))
        continue;
      if (to_bytes(other.values.values) == to_bytes(wrong->values.values)) continue;
      return fmt::format(
          "Replicas disagree: rank {} is wrong, and the same block on another rank is {}.",
          layout_.mesh.rank_at(wrong->position),
          is_right(other) ? "right" : "wrong in another way");
    }
    return "";
  }

  std::string at_borders() const {
    const std::optional<Dims> known = halo_widths();
    if (!known || map_.rankwise()) return "";
    const Dims& widths = *known;
    bool any_far = false;
    for (const CombinedBlock& block : combine(layout_, blocks_, plan_.source->dtype)) {
      const Box box = layout_.block(block.position);
      map_.for_each_run(block.position, [&](Index in_block, Index in_whole, Index count) {
        for (Index i = 0; i < count; ++i) {
          if (closeness().accepts(block.values.values[in_block + i],
                                  want_.value.values[in_whole + i], want_.bound_at(in_whole + i)))
            continue;
          any_far |= !is_near_border(unravel(in_whole + i, layout_.shape), box, widths);
        }
      });
    }
    if (any_far) return "";
    return fmt::format(
        "Every error lies within the halo's width {} of a border between blocks: the halo "
        "exchange, or its adjoint, is missing or wrong.",
        to_text(widths));
  }

 private:
  Closeness closeness() const { return {plan_.source->dtype, plan_.source->tolerance}; }

  bool fits(const Layout& layout, const BlockList& blocks, double factor = 1) const {
    reference::Estimate want = want_;
    want.bound.resize(want.value.size());
    for (Index i = 0; i < want.value.size(); ++i) {
      want.bound[i] += 8 * format_of(plan_.source->dtype).unit * std::abs(want.value.values[i]);
    }
    for (CombinedBlock& block : combine(layout, blocks, plan_.source->dtype)) {
      for (double& value : block.values.values) value *= factor;
      if (!agrees(block.values, block.position, want)) return false;
    }
    return true;
  }

  bool fits_at(const Array& block, Index position) const {
    return block.size() == volume(layout_.block(position).shape) && agrees(block, position, want_);
  }

  bool agrees(const Array& block, Index position, const reference::Estimate& want) const {
    const Closeness rule = closeness();
    bool all = true;
    map_.for_each_run(position, [&](Index in_block, Index in_whole, Index count) {
      for (Index i = 0; all && i < count; ++i)
        all = rule.accepts(block.values[in_block + i], want, in_whole + i);
    });
    return all;
  }

  // How far into a block of this tensor a wrong halo reaches: the widest halo, for an output in
  // units of its own elements. None where the case has no halos.
  std::optional<Dims> halo_widths() const {
    const auto source =
        std::ranges::find_if(plan_.tensors, [](const Tensor& t) { return t.reach.has_value(); });
    if (source == plan_.tensors.end() || source->layout->shape.size() != layout_.shape.size())
      return std::nullopt;
    const std::optional<Reach>& reach = source->reach;
    Dims widths = Dims::filled(layout_.shape.size(), 0);
    for (int d = 0; d < widths.size(); ++d) {
      const std::vector<Span>& blocks = source->layout->cuts[d].spans;
      const std::vector<Span>& needs = reach->needs.cuts[d].spans;
      if (blocks.size() == 1 || blocks.size() != needs.size()) continue;
      for (std::size_t i = 0; i < blocks.size(); ++i) {
        if (needs[i].length == 0) continue;
        widths[d] = std::max({widths[d], blocks[i].start - needs[i].start,
                              needs[i].range().stop - blocks[i].range().stop});
      }
      widths[d] *= std::max<Index>(
          ceil_div(layout_.shape[d], std::max<Index>(source->layout->shape[d], 1)), 1);
    }
    return widths;
  }

  bool is_near_border(const Dims& index, const Box& block, const Dims& widths) const {
    for (int d = 0; d < index.size(); ++d) {
      const Range range = block.range(d);
      if (range.start > 0 && index[d] < range.start + widths[d]) return true;
      if (range.stop < layout_.shape[d] && index[d] >= range.stop - widths[d]) return true;
    }
    return false;
  }

  const Plan& plan_;
  const BlockMap& map_;
  const Layout& layout_;
  const BlockList& blocks_;
  const reference::Estimate& want_;
};

}  // namespace

std::string diagnose(const Plan& plan, const BlockMap& map, const BlockList& blocks,
                     const reference::Estimate& want) {
  const Symptoms symptoms(plan, map, blocks, want);
  for (const auto test : {&Symptoms::scaled, &Symptoms::unsummed, &Symptoms::misordered,
                          &Symptoms::replicas_differ, &Symptoms::at_borders}) {
    if (std::string found = (symptoms.*test)(); !found.empty()) return found;
  }
  return "";
}

std::string diagnose_shapes(const Layout& layout, const BlockList& blocks) {
  const auto fits = [&](const Layout& other) {
    for (Index position = 0; position < layout.mesh.size(); ++position) {
      const Dims shape = other.block(position).shape;
      if (blocks[position].shape != shape && (volume(shape) > 0 || blocks[position].size() > 0))
        return false;
    }
    return true;
  };
  for (const Split split : {Split::chunk, Split::balanced}) {
    Layout other = layout;
    for (int d = 0; d < layout.shape.size(); ++d) {
      if (is_tiling(layout.cuts[d], layout.shape[d]))
        other.cuts[d] =
            cut_further(uncut(layout.shape[d]), layout.mesh, layout.cuts[d].axes, split);
    }
    if (same_blocks(other, layout) || !fits(other)) continue;
    return fmt::format(
        " The shapes are those of a {0} cut, which is not the stated one. Set \"split\": \"{0}\", "
        "or change the program.",
        split_names[static_cast<int>(split)]);
  }
  std::vector<Dims> wanted(layout.mesh.size());
  for (Index position = 0; position < layout.mesh.size(); ++position)
    wanted[position] = layout.block(position).shape;
  const bool reordered = layout.mesh.size() <= most_ranks_to_match &&
                         !std::ranges::equal(wanted, blocks, {}, {}, &Array::shape) &&
                         std::ranges::is_permutation(wanted, blocks, {}, {}, &Array::shape);
  return reordered ? " The shapes are right but in the wrong rank order." : "";
}

}  // namespace distop
