#include "layout/cut.hpp"

namespace distop {

std::vector<Stretch> stretches(const Span& span, Index extent) {
  std::vector<Stretch> found;
  if (span.length == 0) return found;
  for (Index repeat = 0; repeat < span.repeats; ++repeat) {
    const Index start = span.start + repeat * span.period;
    const Index inside = std::min(span.length, extent - start);
    found.push_back({{start, start + inside}, repeat * span.length});
    if (inside < span.length) {
      found.push_back({{0, span.length - inside}, repeat * span.length + inside});
    }
  }
  return found;
}

Range part_of(Range whole, Index parts, Index part, Split split) {
  const Index n = whole.length();
  const auto border = [&](Index i) {
    if (split == Split::chunk) return std::min(n, i * ceil_div(n, parts));
    return i * (n / parts) + std::min(i, n % parts);
  };
  return {whole.start + border(part), whole.start + border(part + 1)};
}

Cut cut_further(Cut cut, const Mesh& mesh, const Dims& axes, Split split) {
  for (const Index axis : axes) {
    const Index parts = mesh.shape()[axis];
    std::vector<Span> finer;
    finer.reserve(cut.spans.size() * parts);
    for (const Span& span : cut.spans) {
      for (Index part = 0; part < parts; ++part) {
        finer.push_back(Span::of(part_of(span.range(), parts, part, split)));
      }
    }
    cut.axes.push_back(axis);
    cut.spans = std::move(finer);
  }
  return cut;
}

Cut cut_by_sizes(const Dims& axes, const std::vector<Index>& sizes) {
  Cut cut{axes, {}};
  Index start = 0;
  for (const Index size : sizes) {
    cut.spans.push_back({start, size});
    start += size;
  }
  return cut;
}

bool is_tiling(const Cut& cut, Index extent) {
  Index next = 0;
  for (const Span& span : cut.spans) {
    if (span.start != next || span.repeats != 1) return false;
    next += span.length;
  }
  return next == extent;
}

}  // namespace distop
