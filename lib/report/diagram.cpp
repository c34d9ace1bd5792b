#include "report/case_text.hpp"

namespace distop {
namespace {

constexpr Index widest_strip = 64;

// One row for each part of a dimension: what it holds, and what it reads beyond that.
std::string strips(const Tensor& tensor, int d) {
  const Index extent = tensor.layout->shape[d];
  const std::vector<Span>& blocks = tensor.layout->cuts[d].spans;
  const std::vector<Span>& needs = tensor.reach ? tensor.reach->needs.cuts[d].spans : blocks;
  if (needs.size() != blocks.size()) return "";
  Range all{0, extent};
  for (const Span& need : needs)
    all = {std::min(all.start, need.start), std::max(all.stop, need.range().stop)};
  const Index scale = std::max<Index>(ceil_div(all.length(), widest_strip), 1);
  std::string text = fmt::format("    dim {}: # held, + halo, o padding, - held but not read{}\n",
                                 d, scale > 1 ? fmt::format("; {} to a mark", scale) : "");
  for (std::size_t part = 0; part < blocks.size(); ++part) {
    text += fmt::format("      part {:<2} ", part);
    for (Index at = all.start; at < all.stop; at += scale) {
      const Range cell{at, at + scale};
      const Range read = clip(needs[part].range(), cell);
      const Range held = clip(blocks[part].range(), cell);
      const Range inside = clip(read, {0, extent});
      char mark = clip(cell, {0, extent}).empty() ? ' ' : '.';
      if (!held.empty()) mark = read.empty() ? '-' : '#';
      if (inside.length() < read.length()) mark = 'o';
      if (inside.length() > clip(inside, held).length()) mark = '+';
      text += mark;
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
  const auto label = [](const Span& span) {
    return fmt::format("{}:{}", span.start, span.range().stop);
  };
  std::size_t width = label(across.spans.back()).size();
  for (const Words& ranks : holders) width = std::max(width, join(ranks, ",").size());
  std::string text = fmt::format("    {:>14}  ", fmt::format("dim {} \\ dim {}", rows, columns));
  std::string rule = std::string(19, ' ') + "+";
  for (const Span& span : across.spans) {
    text += fmt::format(" {:^{}}  ", label(span), width);
    rule += std::string(width + 2, '-') + "+";
  }
  text.erase(text.find_last_not_of(' ') + 1);
  text += "\n" + rule + "\n";
  for (std::size_t row = 0; row < down.spans.size(); ++row) {
    text += fmt::format("    {:>14} |", label(down.spans[row]));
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
