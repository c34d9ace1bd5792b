#include "plan/padding.hpp"

#include "core/error.hpp"
#include "kernels/compute.hpp"
#include "plan/op.hpp"

namespace distop {
namespace {

Index modulo(Index a, Index b) { return a - floor_div(a, b) * b; }

// The element that stands at `index`, or -1 for a constant.
Index source_of(Index index, Index extent, PadMode mode) {
  if (index >= 0 && index < extent) return index;
  if (mode == PadMode::zeros || extent == 0) return -1;
  if (mode == PadMode::circular) return modulo(index, extent);
  if (mode == PadMode::replicate || extent == 1) return index < 0 ? 0 : extent - 1;
  const Index folded = modulo(index, 2 * (extent - 1));
  return folded < extent ? folded : 2 * (extent - 1) - folded;
}

// A range that goes on at 0 once it has reached the end.
Span wrapped(Index start, Index length, Index extent) {
  if (start + length <= extent) return Span(Range{start, start + length});
  return Span({Pattern{start, extent - start}, Pattern{0, start + length - extent}});
}

}  // namespace

PadModes pad_modes_of(const Params& params, int ndim, int padded) {
  PadModes modes(ndim, PadMode::zeros);
  if (!params.takes("padding_mode")) return modes;
  const Param& stated = per_dim(params, "padding_mode", padded);
  for (int i = 0; i < padded; ++i) {
    modes[ndim - padded + i] = static_cast<PadMode>(
        std::ranges::find(pad_mode_names, stated.word_at(i)) - pad_mode_names.begin());
  }
  return modes;
}

bool has_only_zeros(const PadModes& modes) {
  return std::ranges::count(modes, PadMode::zeros) == std::ssize(modes);
}

void require_padding_fits(PadMode mode, Index width, Index extent, int dim) {
  const Index widest = mode == PadMode::reflect ? extent - 1 : extent;
  if (mode == PadMode::zeros || width <= 0) return;
  if (extent > 0 && (mode == PadMode::replicate || width <= widest)) return;
  fail(Code::shape_mismatch, "params.padding",
       "{} padding of {} is too wide for dimension {} (length {}): at most {} fits.",
       pad_mode_names[static_cast<int>(mode)], width, dim, extent, std::max<Index>(widest, 0));
}

Span fetched_span(Range range, Index extent, PadMode mode) {
  if (range.empty() || extent == 0) return {};
  if (mode == PadMode::zeros) return Span(clip(range, {0, extent}));
  if (mode == PadMode::circular) {
    if (range.length() >= extent) return Span(Range{0, extent});
    return wrapped(modulo(range.start, extent), range.length(), extent);
  }
  const Index first = source_of(range.start, extent, mode);
  const Index last = source_of(range.stop - 1, extent, mode);
  Range image{std::min(first, last), std::max(first, last) + 1};
  if (mode == PadMode::reflect && extent > 1) {
    // The image also reaches each mirror that the range passes.
    const Index mirror = ceil_div(range.start, extent - 1);
    for (const Index turn : {mirror, mirror + 1}) {
      if (turn * (extent - 1) >= range.stop) continue;
      image = turn % 2 == 0 ? Range{0, image.stop} : Range{image.start, extent};
    }
  }
  return Span(image);
}

Span fetched_span(const Span& span, Index extent, PadMode mode) {
  if (span.is_range()) return fetched_span(span.range(), extent, mode);
  std::vector<Range> images;
  span.for_each_range([&](Range range) {
    fetched_span(range, extent, mode).for_each_range([&](Range image) { images.push_back(image); });
  });
  return union_of(std::move(images));
}

Stencil padding_stencil(const Span& wanted, const Span& fetched, Index extent, PadMode mode) {
  if (wanted == fetched) return {};
  std::vector<std::pair<Index, Index>> starts;  // each fetched range's first index and place
  Index place = 0;
  fetched.for_each_range([&](Range range) {
    starts.emplace_back(range.start, place);
    place += range.length();
  });
  std::ranges::sort(starts);
  Stencil stencil{.first = {0}, .source = {}, .weight = {}};
  wanted.for_each_range([&](Range range) {
    for (Index index = range.start; index < range.stop; ++index) {
      stencil.add_row();
      const Index source = source_of(index, extent, mode);
      const auto next = std::ranges::upper_bound(starts, std::pair<Index, Index>(source, place));
      // Nothing is fetched for a constant, or for a rank that has no output.
      if (source < 0 || next == starts.begin()) continue;
      stencil.add_tap(next[-1].second + source - next[-1].first, 1);
    }
  });
  return stencil;
}

std::vector<Stencil> padding_stencils(const Box& box, const View& fetched, const Dims& shape,
                                      const PadModes& modes) {
  std::vector<Stencil> stencils;
  stencils.reserve(shape.size());
  for (int d = 0; d < shape.size(); ++d) {
    const Span held = wrapped(fetched.origin[d], fetched.shape[d], shape[d]);
    stencils.push_back(padding_stencil(Span(box.range(d)), held, shape[d], modes[d]));
  }
  return stencils;
}

std::vector<Stencil> transposed(std::vector<Stencil> stencils, const View& fetched) {
  for (int d = 0; d < fetched.shape.size(); ++d) {
    stencils[d] = transposed(stencils[d], fetched.shape[d]);
  }
  return stencils;
}

}  // namespace distop
