#include "check/diagnosis/blockwise.hpp"
#include "check/diagnosis/symptoms.hpp"

namespace distop {
namespace {

// In the elements of `layout`. Each step with a halo carries an error further in.
Dims halo_widths(const Plan& plan, const Layout& layout) {
  Dims widths = Dims::filled(layout.shape.size(), 0);
  for (const Tensor& source : plan.tensors) {
    for (int d = 0; d < widths.size() && source.halo_widths.size() == widths.size(); ++d) {
      const Index scale = ceil_div(layout.shape[d], std::max<Index>(source.layout->shape[d], 1));
      widths[d] += source.halo_widths[d] * std::max<Index>(scale, 1);
    }
  }
  return widths;
}

// The indices of a span that lie further than `width` from those of any other.
Span inner_part(const Span& span, Index width, Index extent) {
  std::vector<Pattern> inner;
  span.for_each_range([&](Range range) {
    const Index start = range.start + (range.start > 0 ? width : 0);
    inner.push_back({start, range.stop - (range.stop < extent ? width : 0) - start});
  });
  return Span(inner);
}

// By position.
std::vector<std::vector<Span>> inner_parts(const Layout& layout, const Dims& widths) {
  std::vector<std::vector<Span>> all;
  for (Index position = 0; position < layout.mesh.size(); ++position) {
    std::vector<Span>& spans = all.emplace_back(layout.held_at(position).spans());
    for (int d = 0; d < widths.size(); ++d)
      spans[d] = inner_part(spans[d], widths[d], layout.shape[d]);
  }
  return all;
}

bool is_nan(const WrongElement& element) { return std::isnan(element.got); }

}  // namespace

std::string at_borders(const WrongResult& wrong) {
  const Layout& layout = wrong.layout();
  if (wrong.map().rankwise()) return "";
  const Dims widths = halo_widths(wrong.plan(), layout);
  const std::vector<std::vector<Span>> inner = inner_parts(layout, widths);
  const auto is_near_border = [&](const WrongElement& element) {
    const Dims index = unravel(element.offset, layout.shape);
    for (int d = 0; d < index.size(); ++d) {
      if (inner[element.position][d].count_within({index[d], index[d] + 1}) == 0) return true;
    }
    return false;
  };
  if (!wrong.has_only(is_near_border)) return "";
  Index near = 0;
  Index all = 0;
  for (const CombinedBlock& block : wrong.combined()) {
    Index far = 1;
    for (const Span& span : inner[block.position]) far *= span.held();
    near += block.values.size() - far;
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
      if (volume(x.layout->local_shape(position)) > 0) continue;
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
