#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "core/params.hpp"
#include "kernels/calls.hpp"
#include "layout/cut.hpp"

namespace distop {

enum class PadMode { zeros, reflect, replicate, circular };

constexpr std::array<std::string_view, 4> pad_mode_names = {"zeros", "reflect", "replicate",
                                                            "circular"};

// By dimension of a tensor with `ndim` of them, of which the op pads the last `padded`.
using PadModes = std::vector<PadMode>;
PadModes pad_modes_of(const Params& params, int ndim, int padded);
bool has_only_zeros(const PadModes& modes);

// The most positions along one dimension that an op's parameters add, and that it has to lay out.
struct AddedPositions {
  Index most = 0;
  Index most_copied = 0;  // those that are not zeros

  void include(Index count, PadMode mode) {
    most = std::max(most, count);
    if (mode != PadMode::zeros) most_copied = std::max(most_copied, count);
  }
};

// Refuses, as PyTorch does, a mirror or a wrap that is wider than what it copies.
void require_padding_fits(PadMode mode, Index width, Index extent, int dim);

// The elements that `range`, which may overhang the dimension, is made from. Each is fetched once.
Span fetched_span(Range range, Index extent, PadMode mode);
// The same for several ranges.
Span fetched_span(const Span& span, Index extent, PadMode mode);

// Where the elements of `wanted`, which may overhang the dimension, lie in `fetched`.
Stencil padding_stencil(const Span& wanted, const Span& fetched, Index extent, PadMode mode);
// The same for each dimension, where what is wanted and what is fetched are equal or are ranges.
std::vector<Stencil> padding_stencils(const Box& box, const View& fetched, const Dims& shape,
                                      const PadModes& modes);

// The stencils that carry a gradient back into `fetched`.
std::vector<Stencil> transposed(std::vector<Stencil> stencils, const View& fetched);

}  // namespace distop
