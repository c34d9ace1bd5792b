#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/weights.hpp"
#include "kernels/elements.hpp"

// The kernels that only a GPU needs in element form, and the loop that runs any of them.
namespace distop::cuda {

struct FillElement {
  View to;
  double value;

  DISTOP_SHARED void operator()(const Dims& index) const {
    to.store(dot(index, to.strides), value);
  }
};

DISTOP_SHARED inline double evaluate_at(const MapCall& call, const Dims& index) {
  std::array<double, max_arguments> arguments = call.constants;
  for (int i = 0; i < call.count; ++i) {
    arguments[i] = call.views[i + 1].load(dot(index, call.views[i + 1].strides));
  }
  double value = 0;
  with_formula(call.formula, [&](auto function) {
    value = formula::call(function, [&](int i) { return arguments[i]; });
  });
  return value;
}

struct MapElement {
  MapCall call;

  DISTOP_SHARED void operator()(const Dims& index) const {
    call.views[0].store(dot(index, call.views[0].strides), evaluate_at(call, index));
  }
};

// A reduction takes two launches and no atomics, so that it gives the same bits every time. First
// each of `lanes` threads takes every `lanes`th term of one result.
struct ReduceLaneElement {
  MapCall call;
  Dims kept;  // the result's shape; times `reduced`, it is the arguments'
  Dims reduced;
  Index lanes;
  Accumulator* partials;

  DISTOP_SHARED void operator()(const Dims& result_and_lane) const {
    const Dims corner = unravel(result_and_lane[0], kept);
    Accumulator total = Accumulator::neutral(call.reduce);
    for (Index term = result_and_lane[1]; term < volume(reduced); term += lanes) {
      Dims index = unravel(term, reduced);
      for (int d = 0; d < index.size(); ++d) index[d] += corner[d];
      total.include(call.reduce, evaluate_at(call, index));
    }
    partials[result_and_lane[0] * lanes + result_and_lane[1]] = total;
  }
};

struct ReduceFinishElement {
  View result;
  Reduce reduce;
  Index lanes;
  const Accumulator* partials;

  DISTOP_SHARED void operator()(const Dims& index) const {
    const Accumulator* own = partials + ravel(index, result.shape) * lanes;
    Accumulator total = Accumulator::neutral(reduce);
    for (Index lane = 0; lane < lanes; ++lane) total.include(reduce, own[lane]);
    result.store(dot(index, result.strides), total.result(reduce));
  }
};

// One line of a scan.
struct ScanElement {
  ScanCall call;

  DISTOP_SHARED void operator()(const Dims& index) const {
    const Index from = dot(index, call.from.strides);
    const Index to = dot(index, call.to.strides);
    double sum = call.start.load(dot(index, call.start.strides));
    for (Index i = 0; i < call.length; ++i) {
      sum += call.from.load(from + i * call.from_step);
      call.to.store(to + i * call.to_step, sum);
    }
  }
};

struct LookupElement {
  LookupCall call;

  DISTOP_SHARED void operator()(const Dims& token_and_column) const {
    const Index row = call.row_of(token_and_column[0]);
    const double value = row < 0 ? 0 : call.table.load(row * call.y.shape[1] + token_and_column[1]);
    call.y.store(dot(token_and_column, call.y.strides), value);
  }
};

// A lookup's gradient takes two launches and no atomics. The first finds each token's row.
struct FindRowElement {
  LookupCall call;
  Index* rows;

  DISTOP_SHARED void operator()(const Dims& token) const {
    rows[token[0]] = call.row_with_gradient(token[0]);
  }
};

// Then a thread owns one column of every `lanes`th row, and adds their tokens in order.
struct AddToRowsElement {
  View dy;
  View table;
  const Index* rows;
  Index lanes;

  DISTOP_SHARED void operator()(const Dims& lane_and_column) const {
    const Index width = dy.shape[1];
    for (Index token = 0; token < dy.shape[0]; ++token) {
      if (rows[token] < 0 || rows[token] % lanes != lane_and_column[0]) continue;
      const Index at = rows[token] * width + lane_and_column[1];
      table.store(at, table.load(at) + dy.load(token * width + lane_and_column[1]));
    }
  }
};

// For the convolutions that cuDNN has no fitting engine for. It is slow, and has no limit on size.
struct ConvElement {
  Pass pass;
  View x;
  View w;
  View y;
  Index groups;
  std::array<Window, 3> windows;

  // Fills in the operands' indices for one term of the result at `index`; false if there is none.
  DISTOP_SHARED bool locate(const Dims& index, const Dims& term, Dims& xi, Dims& wi,
                            Dims& yi) const {
    const Index in = w.shape[1];
    const Index out = w.shape[0] / groups;
    xi = index;
    wi = index;
    yi = index;
    if (pass == Pass::forward) {  // a term is [in, tap...]
      xi[1] = index[1] / out * in + term[0];
      wi = joined({index[1]}, term);
    } else if (pass == Pass::backward_data) {  // [out, tap...]
      yi[1] = index[1] / in * out + term[0];
      wi = joined({yi[1], index[1] % in}, term.from(1));
    } else {  // [batch, output...]
      yi = joined({term[0], index[0]}, term.from(1));
      xi[0] = term[0];
      xi[1] = index[0] / out * in + index[1];
    }
    for (int d = 2; d < index.size(); ++d) {
      const Window& window = windows[d - 2];
      const Index shift = wi[d] * window.dilation - window.before;
      if (pass == Pass::backward_data) yi[d] = floor_div(index[d] - shift, window.stride);
      xi[d] = yi[d] * window.stride + shift;
      if (xi[d] < 0 || xi[d] >= x.shape[d] || yi[d] < 0 || yi[d] >= y.shape[d]) return false;
      if (pass == Pass::backward_data && xi[d] != index[d]) return false;
    }
    return true;
  }

  DISTOP_SHARED void operator()(const Dims& index) const {
    Dims terms =
        pass == Pass::backward_weights ? joined({y.shape[0]}, y.shape.from(2)) : w.shape.from(1);
    if (pass == Pass::backward_data) terms[0] = w.shape[0] / groups;
    double sum = 0;
    Dims term = Dims::filled(terms.size(), 0);
    for (bool more = true; more; more = advance(term, terms)) {
      Dims xi;
      Dims wi;
      Dims yi;
      if (!locate(index, term, xi, wi, yi)) continue;
      sum += (pass == Pass::backward_data ? 1 : x.load(dot(xi, x.strides))) *
             (pass == Pass::backward_weights ? 1 : w.load(dot(wi, w.strides))) *
             (pass == Pass::forward ? 1 : y.load(dot(yi, y.strides)));
    }
    if (pass == Pass::forward) y.store(dot(index, y.strides), sum);
    if (pass == Pass::backward_data) x.store(dot(index, x.strides), sum);
    if (pass == Pass::backward_weights) w.store(dot(index, w.strides), sum);
  }
};

// Queues `element(index)` for each index of `shape`, which is not empty.
template <typename Element>
cudaError_t launch(cudaStream_t stream, const Dims& shape, const Element& element);

// The file that defines launch() ends with this.
#define DISTOP_INSTANTIATE_LAUNCHES                                                   \
  template cudaError_t launch(cudaStream_t, const Dims&, const CopyElement&);         \
  template cudaError_t launch(cudaStream_t, const Dims&, const FillElement&);         \
  template cudaError_t launch(cudaStream_t, const Dims&, const MapElement&);          \
  template cudaError_t launch(cudaStream_t, const Dims&, const ReduceLaneElement&);   \
  template cudaError_t launch(cudaStream_t, const Dims&, const ReduceFinishElement&); \
  template cudaError_t launch(cudaStream_t, const Dims&, const TakeElement&);         \
  template cudaError_t launch(cudaStream_t, const Dims&, const ResampleElement&);     \
  template cudaError_t launch(cudaStream_t, const Dims&, const MaxPoolElement&);      \
  template cudaError_t launch(cudaStream_t, const Dims&, const MaxPoolGradElement&);  \
  template cudaError_t launch(cudaStream_t, const Dims&, const CountElement&);        \
  template cudaError_t launch(cudaStream_t, const Dims&, const ScanElement&);         \
  template cudaError_t launch(cudaStream_t, const Dims&, const LookupElement&);       \
  template cudaError_t launch(cudaStream_t, const Dims&, const FindRowElement&);      \
  template cudaError_t launch(cudaStream_t, const Dims&, const AddToRowsElement&);    \
  template cudaError_t launch(cudaStream_t, const Dims&, const LaneTopElement&);      \
  template cudaError_t launch(cudaStream_t, const Dims&, const LaneWeightsElement&);  \
  template cudaError_t launch(cudaStream_t, const Dims&, const RowTotalElement&);     \
  template cudaError_t launch(cudaStream_t, const Dims&, const WeightGradElement&);   \
  template cudaError_t launch(cudaStream_t, const Dims&, const ConvElement&);

}  // namespace distop::cuda
