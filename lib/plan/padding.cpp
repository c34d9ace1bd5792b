#include "plan/padding.hpp"

#include "core/error.hpp"
#include "kernels/compute.hpp"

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

}  // namespace

PadMode pad_mode_of(const Params& params) {
  if (!params.takes("padding_mode")) return PadMode::zeros;
  return static_cast<PadMode>(std::ranges::find(pad_mode_names, params["padding_mode"].word) -
                              pad_mode_names.begin());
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
  if (mode == PadMode::zeros) return Span::of(clip(range, {0, extent}));
  if (mode == PadMode::circular) {
    return range.length() >= extent ? Span{0, extent}
                                    : Span{modulo(range.start, extent), range.length()};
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
  return Span::of(image);
}

std::vector<Stencil> padding_stencils(const Box& box, const View& fetched, const Dims& shape,
                                      PadMode mode) {
  std::vector<Stencil> stencils(shape.size());
  for (int d = 0; d < shape.size(); ++d) {
    if (box.range(d) == fetched.range(d) && box.range(d).stop <= shape[d]) continue;
    stencils[d].first = {0};
    for (Index index = box.start[d]; index < box.range(d).stop; ++index) {
      stencils[d].add_row();
      const Index source = source_of(index, shape[d], mode);
      if (source >= 0) stencils[d].add_tap(modulo(source - fetched.origin[d], shape[d]), 1);
    }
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
