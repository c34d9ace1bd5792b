#include "check/allclose.hpp"
#include "check/backend/references.hpp"
#include "check/bounds.hpp"
#include "core/vectorized.hpp"
#include "kernels/compute.hpp"

namespace distop {
namespace {

using reference::Convolution;
using reference::Multiplication;
using Views = std::array<View, 3>;  // y, a and b

DISTOP_VECTORIZED void scale_row(const double* from, double scale, bool squared, double* to,
                                 Index count) {
  for (Index i = 0; i < count; ++i) to[i] = from[i] * scale * (squared ? from[i] * scale : 1);
}

void multiply_matrices(Backend& backend, const Multiplication& piece, const Views& views) {
  Views by_loops = views;
  for (int role = 0; role < 3; ++role) {
    View& view = by_loops[role];
    view = View::dense(views[role].data, views[role].dtype, {});
    for (const reference::Axis& axis : piece.term.axes) {
      const Index d = axis.dims[role];
      view.shape.push_back(d == reference::none ? 1 : views[role].shape[d]);
      view.strides.push_back(d == reference::none ? 0 : views[role].strides[d]);
      view.origin.push_back(0);
    }
  }
  contract(backend, by_loops[piece.result == 0 ? 1 : 0], by_loops[piece.result == 2 ? 1 : 2],
           by_loops[piece.result]);
}

// Whole groups go in one call, and each part of a group in one of its own.
void convolve_groups(Backend& backend, ConvCall call, Index in, Index out) {
  const Range xs = call.x.range(1);
  const Range ys = call.y.range(1);
  const Range groups{ys.start / out, ceil_div(ys.stop, out)};
  call.groups = groups.length();
  if (call.groups == 1 || (ys.length() == call.groups * out && xs.length() == call.groups * in))
    return convolve(backend, call);
  fill(backend, call.result(), 0);
  for (Index g = groups.start; g < groups.stop; ++g) {
    const Range own_ys = clip({g * out, (g + 1) * out}, ys);
    const Range own_xs = clip({g * in, (g + 1) * in}, xs);
    const Range ins = clip({own_xs.start - g * in, own_xs.stop - g * in}, call.w.range(1));
    if (ins.empty()) continue;
    convolve(backend, {call.pass, call.x.narrowed(1, {g * in + ins.start, g * in + ins.stop}),
                       call.w.narrowed(0, own_ys).narrowed(1, ins), call.y.narrowed(1, own_ys), 1,
                       call.windows});
  }
}

void convolve_piece(Backend& backend, const Convolution& geometry, int result, const Views& views) {
  const int windowed = geometry.transposed ? 1 : 0;
  Pass pass = result == windowed ? Pass::forward : Pass::backward_data;
  if (result == 2) pass = Pass::backward_weights;
  ConvCall call{.pass = pass, .x = views[1 - windowed], .w = views[2], .y = views[windowed]};
  for (const auto& [stride, dilation, left] : geometry.slides) {
    const Range taps = call.w.range(static_cast<int>(call.windows.size()) + 2);
    call.windows.push_back({taps.length(), stride, dilation, left - taps.start * dilation});
  }
  if (geometry.transposed) return convolve_groups(backend, call, geometry.out, geometry.in);
  if (!geometry.source) return convolve_groups(backend, call, geometry.in, geometry.out);

  // A rim that is not zero is laid out in a copy of x.
  const View x = call.x;
  Box rimmed{x.origin.slice(0, 2), x.shape.slice(0, 2)};
  std::vector<Stencil> stencils(x.shape.size());
  for (int d = 2; d < x.shape.size(); ++d) {
    rimmed.push_back(call.windows[d - 2].inputs_of(call.y.range(d)));
    for (Index position = rimmed.start[d]; position < rimmed.range(d).stop; ++position) {
      stencils[d].add_row();
      const Index i = geometry.source(d - 2, position) - x.origin[d];
      if (i >= 0 && i < x.shape[d]) stencils[d].add_tap(i, 1);
    }
  }
  const Scratch padded(backend, x.dtype, rimmed.shape);
  call.x = padded.view;
  call.x.origin = rimmed.start;
  if (pass != Pass::backward_data) take(backend, x, padded.view, stencils, 0);
  convolve_groups(backend, call, geometry.in, geometry.out);
  if (pass != Pass::backward_data) return;
  for (int d = 2; d < x.shape.size(); ++d) stencils[d] = transposed(stencils[d], x.shape[d]);
  resample(backend, padded.view, x, stencils);
}

// The op on squared factors gives the squared norm of each sum's terms.
void multiply(Backend& backend, DType dtype, const Multiplication& piece,
              const std::array<double*, 2>& results) {
  const WithoutTf32 full_precision(backend);
  std::vector<Scratch> memory;
  Views views;
  for (int role = 0; role < 3; ++role) {
    views[role] = memory.emplace_back(backend, dtype, piece.boxes[role].shape).view;
    views[role].origin = piece.boxes[role].start;
  }
  for (const int squared : {0, 1}) {
    for (int role = 0; role < 3; ++role) {
      if (role == piece.result) continue;
      write_block(backend, views[role], [&](Range within, double* values) {
        scale_row(piece.factors[role] + within.start, piece.scales[role], squared == 1, values,
                  within.length());
      });
    }
    if (piece.convolution) {
      convolve_piece(backend, *piece.convolution, piece.result, views);
    } else {
      multiply_matrices(backend, piece, views);
    }
    copy_out(backend, views[piece.result], results[squared]);
  }
}

}  // namespace

Check spot_check(DType dtype, const reference::Spot& spot) {
  const auto& [index, got, want, bound] = spot;
  Check check;
  check.elements = 1;
  if (std::isfinite(got - want)) {
    check.max_abs_error = std::abs(got - want);
    check.sensitivity = {.squares = std::pow(static_cast<long double>(want), 2),
                         .tolerances = std::pow(static_cast<long double>(bound), 2),
                         .finite = 1,
                         .rejects_zeros = std::abs(want) > bound};
  }
  if (!Closeness(accumulator_of(dtype), {}).accepts(got, want, bound)) {
    check.passed = false;
    check.mismatches = 1;
    check.region = {index, Dims::filled(index.size(), 1)};
    check.worst = {0, index, got, want, bound};
  }
  return check;
}

reference::Multiplier backend_multiplier(DType dtype, Backend& backend, RecordSpot record) {
  const auto on_backend = [&backend, dtype](const Multiplication& piece, double* sums,
                                            double* squares) {
    multiply(backend, accumulator_of(dtype), piece, {sums, squares});
  };
  return {.multiply = on_backend,
          .precision = precision_of_backend(dtype),
          .report = std::move(record)};
}

}  // namespace distop
