#include "report/case_text.hpp"

namespace distop {
namespace {

constexpr Index widest_strip = 64;

char mark_of(const Span& held, const Span& needed, Range cell, Index extent) {
  const Range inside = clip(cell, {0, extent});
  const Index read = needed.count_within(cell);
  const Index read_inside = needed.count_within(inside);
  Index own = read_inside;  // of those; a dimension in pieces has no halo
  if (held.is_range()) own = needed.count_within(clip(inside, held.range()));
  if (read_inside > own) return '+';
  if (read > read_inside) return 'o';
  const Index count = held.count_within(cell);
  if (count > 0 && read == 0) return '-';
  if (count > 0) return held.is_range() || count == inside.length() ? '#' : ':';
  return inside.empty() ? ' ' : '.';
}

// One row for each part of a dimension: what it holds, and what it reads beyond that.
std::string strips(const Tensor& tensor, int d) {
  const Index extent = tensor.layout->shape[d];
  const std::vector<Span>& blocks = tensor.layout->cuts[d].spans;
  const std::vector<Span>& needs =
      tensor.needs_halos() ? tensor.reach->needs.cuts[d].spans : blocks;
  if (needs.size() != blocks.size()) return "";
  Range all{0, extent};
  for (const Span& need : needs) all = hull_of(all, need.hull());
  const Index scale = std::max<Index>(ceil_div(all.length(), widest_strip), 1);
  std::string text = fmt::format("    dim {}: # held, + halo, o padding, - held but not read", d);
  if (scale > 1 && tensor.layout->cuts[d].has_pieces()) text += ", : held in part";
  text += scale > 1 ? fmt::format("; {} to a mark\n", scale) : "\n";
  for (std::size_t part = 0; part < blocks.size(); ++part) {
    text += fmt::format("      part {:<2} ", part);
    for (Index at = all.start; at < all.stop; at += scale) {
      text += mark_of(blocks[part], needs[part], {at, at + scale}, extent);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string grid(const Layout& layout, int rows, int columns) {
  const Cut& down = layout.cuts[rows];
  const Cut& across = layout.cuts[columns];
  std::vector<Words> holders(down.spans.size() * across.spans.size());
  for (Index position = 0; position < layout.mesh.size(); ++position) {
    const Dims at = layout.mesh.coordinates(position);
    holders[layout.mesh.place(down.axes, at) * across.spans.size() +
            layout.mesh.place(across.axes, at)]
        .push_back(std::to_string(layout.mesh.rank_at(position)));
  }
  std::size_t width = 0;
  for (const Span& span : across.spans) width = std::max(width, to_text(span).size());
  std::size_t margin = 14;
  for (const Span& span : down.spans) margin = std::max(margin, to_text(span).size());
  for (const Words& ranks : holders) width = std::max(width, join(ranks, ",").size());
  std::string text =
      fmt::format("    {:>{}}  ", fmt::format("dim {} \\ dim {}", rows, columns), margin);
  std::string rule = std::string(margin + 5, ' ') + "+";
  for (const Span& span : across.spans) {
    text += fmt::format(" {:^{}}  ", to_text(span), width);
    rule += std::string(width + 2, '-') + "+";
  }
  text.erase(text.find_last_not_of(' ') + 1);
  text += "\n" + rule + "\n";
  for (std::size_t row = 0; row < down.spans.size(); ++row) {
    text += fmt::format("    {:>{}} |", to_text(down.spans[row]), margin);
    for (std::size_t column = 0; column < across.spans.size(); ++column) {
      text +=
          fmt::format(" {:^{}} |", join(holders[row * across.spans.size() + column], ","), width);
    }
    text += "\n" + rule + "\n";
  }
  return text;
}

}  // namespace

std::string diagram_text(const Tensor& tensor) {
  if (tensor.rankwise()) return "";
  std::vector<int> cut;
  for (int d = 0; d < tensor.layout->shape.size(); ++d) {
    if (tensor.layout->cuts[d].spans.size() > 1) cut.push_back(d);
  }
  if (cut.size() == 1) return strips(tensor, cut[0]);
  if (cut.size() != 2) return "";
  const std::string halos = tensor.reach ? strips(tensor, cut[0]) + strips(tensor, cut[1]) : "";
  return grid(*tensor.layout, cut[0], cut[1]) + halos;
}

}  // namespace distop
