#pragma once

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

PadMode pad_mode_of(const Params& params);

// Refuses, as PyTorch does, a mirror or a wrap that is wider than what it copies.
void require_padding_fits(PadMode mode, Index width, Index extent, int dim);

// The elements that `range`, which may overhang the dimension, is made from. Each is fetched once.
Span fetched_span(Range range, Index extent, PadMode mode);

// For each dimension, where the elements of `box` lie in the block `fetched`.
std::vector<Stencil> padding_stencils(const Box& box, const View& fetched, const Dims& shape,
                                      PadMode mode);

// The stencils that carry a gradient back into `fetched`.
std::vector<Stencil> transposed(std::vector<Stencil> stencils, const View& fetched);

}  // namespace distop
