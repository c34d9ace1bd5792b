#include "layout/split.hpp"

#include <fmt/core.h>

namespace distop {
namespace {

// The first n mod p parts get one more.
Range balanced_places(Index n, Index parts, Index part) {
  const auto border = [&](Index i) { return i * (n / parts) + std::min(i, n % parts); };
  return {border(part), border(part + 1)};
}

// As torch.chunk: ceil(n / p) each, until none is left.
Range chunk_places(Index n, Index parts, Index part) {
  const auto border = [&](Index i) { return std::min(n, i * ceil_div(n, parts)); };
  return {border(part), border(part + 1)};
}

Pattern run_of(Range range) { return {range.start, range.length()}; }

Span zigzag_places(Index n, Index parts, Index part) {
  return Span({run_of(balanced_places(n, 2 * parts, part)),
               run_of(balanced_places(n, 2 * parts, 2 * parts - 1 - part))},
              n);
}

Span cyclic_places(Index n, Index parts, Index part, Index length) {
  const Index whole_runs = n / length;
  std::vector<Pattern> runs;
  if (part < whole_runs) {
    const Index repeats = ceil_div(whole_runs - part, parts);
    // A period that is not used might overflow.
    runs.push_back({part * length, length, repeats, repeats > 1 ? parts * length : 0});
  }
  if (whole_runs % parts == part) runs.push_back({whole_runs * length, n % length});
  return Span(runs, n);
}

// All chunks are equal but the last that holds anything, which is shared out by itself.
Span strided_places(Index n, Index parts, Index part, Index chunks) {
  if (n == 0) return {};
  const Index length = ceil_div(n, chunks);
  const Range of_each = chunk_places(length, parts, part);
  const Range of_last = chunk_places(n % length, parts, part);
  return Span({Pattern{of_each.start, of_each.length(), n / length, length},
               Pattern{n - n % length + of_last.start, of_last.length()}},
              n);
}

Span places_of(Index n, Index parts, Index part, Split split) {
  switch (split.kind) {
    case Split::balanced: return Span(balanced_places(n, parts, part));
    case Split::chunk: return Span(chunk_places(n, parts, part));
    case Split::zigzag: return zigzag_places(n, parts, part);
    case Split::cyclic: return cyclic_places(n, parts, part, split.count);
    case Split::strided: return strided_places(n, parts, part, split.count);
  }
  DISTOP_UNREACHABLE();
}

}  // namespace

std::string to_text(Split split) {
  const std::string_view name = split_names[split.kind];
  const bool has_count = split.count != 1 || split.kind == Split::strided;
  return has_count ? fmt::format("{}({})", name, split.count) : std::string(name);
}

Span part_of(const Span& whole, Index parts, Index part, Split split) {
  return whole.select(places_of(whole.held(), parts, part, split));
}

}  // namespace distop
