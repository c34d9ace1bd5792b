#include "check/diagnosis/blockwise.hpp"
#include "check/diagnosis/symptoms.hpp"

namespace distop {
namespace {

// How far into a block of `layout` a wrong halo of `source` reaches, in the elements of `layout`.
Dims reach_of_halo(const Tensor& source, const Reach& reach, const Layout& layout) {
  Dims widths = Dims::filled(layout.shape.size(), 0);
  for (int d = 0; d < widths.size(); ++d) {
    const std::vector<Span>& blocks = source.layout->cuts[d].spans;
    const std::vector<Span>& needs = reach.needs.cuts[d].spans;
    if (blocks.size() == 1 || blocks.size() != needs.size()) continue;
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      if (needs[i].length == 0) continue;
      widths[d] = std::max({widths[d], blocks[i].start - needs[i].start,
                            needs[i].range().stop - blocks[i].range().stop});
    }
    widths[d] *=
        std::max<Index>(ceil_div(layout.shape[d], std::max<Index>(source.layout->shape[d], 1)), 1);
  }
  return widths;
}

// Each step with a halo carries an error further in.
Dims halo_widths(const Plan& plan, const Layout& layout) {
  Dims widths = Dims::filled(layout.shape.size(), 0);
  for (const Tensor& source : plan.tensors) {
    if (!source.reach || source.layout->shape.size() != widths.size()) continue;
    const Dims reach = reach_of_halo(source, *source.reach, layout);
    for (int d = 0; d < widths.size(); ++d) widths[d] += reach[d];
  }
  return widths;
}

// How many elements of a block lie that near to another block.
Index count_near_border(const Layout& layout, const Box& block, const Dims& widths) {
  Dims inner = block.shape;
  for (int d = 0; d < inner.size(); ++d) {
    const Range range = block.range(d);
    const Index sides = (range.start > 0 ? 1 : 0) + (range.stop < layout.shape[d] ? 1 : 0);
    inner[d] = std::max<Index>(inner[d] - sides * widths[d], 0);
  }
  return volume(block.shape) - volume(inner);
}

bool is_near_border(const Layout& layout, const WrongElement& element, const Dims& widths) {
  const Dims index = unravel(element.offset, layout.shape);
  const Box block = layout.block(element.position);
  for (int d = 0; d < index.size(); ++d) {
    const Range range = block.range(d);
    if (range.start > 0 && index[d] < range.start + widths[d]) return true;
    if (range.stop < layout.shape[d] && index[d] >= range.stop - widths[d]) return true;
  }
  return false;
}

bool is_nan(const WrongElement& element) { return std::isnan(element.got); }

}  // namespace

std::string at_borders(const WrongResult& wrong) {
  const Layout& layout = wrong.layout();
  if (wrong.map().rankwise()) return "";
  const Dims widths = halo_widths(wrong.plan(), layout);
  if (!wrong.has_only([&](const WrongElement& e) { return is_near_border(layout, e, widths); }))
    return "";
  Index near = 0;
  Index all = 0;
  for (const CombinedBlock& block : wrong.combined()) {
    near += count_near_border(layout, layout.block(block.position), widths);
    all += block.values.size();
  }
  // It says nothing where all of a block is near a border, or if a stray element lies there.
  const Index count = std::ssize(wrong.wrong_elements());
  const double chance = std::pow(static_cast<double>(near) / static_cast<double>(all), count);
  if (near == all || (chance > 0.01 && 2 * count < near)) return "";
  return fmt::format(
      "Every error lies within the halo's width {} of a border between blocks: the halo exchange, "
      "or its adjoint, is missing or wrong.",
      to_text(widths));
}

std::string nan_of_empty_block(const WrongResult& wrong) {
  if (!wrong.has_only(is_nan)) return "";
  // What a rank adds to a sum reaches all of some block.
  const auto is_all_nan = [](const CombinedBlock& block) {
    const std::vector<double>& values = block.values.values;
    return !values.empty() && std::ranges::all_of(values, [](double x) { return std::isnan(x); });
  };
  if (std::ranges::none_of(wrong.combined(), is_all_nan)) return "";
  for (const Step& step : wrong.plan().steps) {
    if (!can_run_blockwise(step)) continue;
    const Tensor& x = wrong.plan().tensors[step.inputs[0].tensor];
    for (Index position = 0; position < x.layout->mesh.size(); ++position) {
      if (volume(x.layout->block(position).shape) > 0) continue;
      return fmt::format(
          "Every wrong element is NaN, and rank {} has an empty block of {}. The likely cause is a "
          "mean or a maximum of nothing.",
          x.layout->mesh.rank_at(position), x.name);
    }
  }
  return "";
}

std::string nan_of_plugin(const WrongResult& wrong) {
  const auto is_own_nan = [&](const WrongElement& element) {
    return wrong.want().bound_at(element.offset) == reference::nothing_is_right;
  };
  if (std::ranges::none_of(wrong.wrong_elements(), is_own_nan)) return "";
  return "The plugin gives NaN for finite operands when it runs undivided. If they lie outside its "
         "domain, "
         "give them a \"fill\" within it.";
}

bool is_only_at_ties(const WrongResult& wrong, const std::vector<bool>& tied) {
  const auto is_tied = [&](const WrongElement& e) {
    return tied[e.offset] && std::isfinite(e.got);
  };
  // Among many tied elements, a few win none of the tries.
  const std::vector<WrongElement>& all = wrong.wrong_elements();
  if (all.empty() || 100 * std::ranges::count_if(all, is_tied) < 99 * std::ssize(all)) return false;
  // Where everything is tied that says nothing, unless the gradient has only moved.
  const std::vector<double>& want = wrong.want().value.values;
  const std::vector<double> got = wrong.assembled();
  double moved = 0;
  double total = 0;
  for (Index i = 0; i < std::ssize(want); ++i) {
    if (!tied[i] && want[i] != 0) return true;
    moved += std::abs(got[i] - want[i]);
    total += got[i] - want[i];
  }
  return std::abs(total) < moved / 100 / std::sqrt(std::ssize(want));
}

}  // namespace distop
