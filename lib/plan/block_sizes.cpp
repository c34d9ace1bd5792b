#include "plan/block_sizes.hpp"

namespace distop {

double largest_block_bytes(const Value& value) {
  auto bytes = static_cast<double>(size_of(value.dtype) * std::max<Index>(value.depth, 1));
  for (const Cut& cut : value.layout->cuts) {
    bytes *= static_cast<double>(cut.longest());
  }
  return bytes;
}

double total_elements(const Value& value) {
  const Layout& layout = *value.layout;
  double elements = static_cast<double>(layout.mesh.size() * std::max<Index>(value.depth, 1));
  for (const Cut& cut : layout.cuts) {
    double sum = 0;
    for (const Span& span : cut.spans) sum += static_cast<double>(span.held());
    elements *= sum / static_cast<double>(cut.spans.size());
  }
  return elements;
}

std::vector<double> block_bytes(const Value& value) {
  const Layout& layout = *value.layout;
  std::vector<double> all;
  all.reserve(layout.mesh.size());
  for_each_index(layout.mesh.shape(), [&](const Dims& coordinates) {
    auto bytes = static_cast<double>(size_of(value.dtype) * std::max<Index>(value.depth, 1));
    for (int d = 0; d < layout.shape.size(); ++d)
      bytes *= static_cast<double>(layout.span(d, coordinates).held());
    all.push_back(bytes);
  });
  return all;
}

}  // namespace distop
