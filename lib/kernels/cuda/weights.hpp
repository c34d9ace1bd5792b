#pragma once

#include "kernels/calls.hpp"

// Attention's weights. Forward, `lanes` neighbouring threads share a row, so that they read
// neighbouring scores. That takes three launches and no atomics.
namespace distop::cuda {

struct SharedRows {
  static constexpr Index lanes = 32;

  WeightsCall call;
  double* tops;  // these two are [rows, lanes]
  double* sums;

  DISTOP_SHARED double old_top_of(Index row) const {
    return call.top.load(row * call.top.strides[0]);
  }
  DISTOP_SHARED double top_of(Index row) const {
    double top = old_top_of(row);
    for (Index lane = 0; lane < lanes; ++lane) top = std::max(top, tops[row * lanes + lane]);
    return top;
  }
};

struct LaneTopElement {
  SharedRows rows;

  DISTOP_SHARED void operator()(const Dims& row_and_lane) const {
    const View& scores = rows.call.scores;
    const Index row = row_and_lane[0];
    const Range seen = rows.call.columns_seen_by(row);
    double top = -formula::infinity;
    for (Index j = seen.start + row_and_lane[1]; j < seen.stop; j += SharedRows::lanes)
      top = std::max(top, scores.load(row * scores.strides[0] + j));
    rows.tops[row * SharedRows::lanes + row_and_lane[1]] = top;
  }
};

struct LaneWeightsElement {
  SharedRows rows;

  DISTOP_SHARED void operator()(const Dims& row_and_lane) const {
    const View& scores = rows.call.scores;
    const View& y = rows.call.y;
    const Index row = row_and_lane[0];
    const Range seen = rows.call.columns_seen_by(row);
    const double top = rows.top_of(row);
    double sum = 0;
    for (Index j = row_and_lane[1]; j < scores.shape[1]; j += SharedRows::lanes) {
      const Index at = row * scores.strides[0] + j;
      const bool is_seen = j >= seen.start && j < seen.stop;
      const double weight = is_seen ? std::exp(scores.load(at) - WeightsCall::shift_of(top)) : 0;
      scores.store(at, weight);
      sum += weight;
    }
    rows.sums[row * SharedRows::lanes + row_and_lane[1]] = sum;
    const double decay = WeightsCall::decay_of(rows.old_top_of(row), top);
    for (Index d = row_and_lane[1]; d < y.shape[1]; d += SharedRows::lanes)
      y.store(row * y.strides[0] + d, decay * y.load(row * y.strides[0] + d));
  }
};

struct RowTotalElement {
  SharedRows rows;

  DISTOP_SHARED void operator()(const Dims& index) const {
    const WeightsCall& call = rows.call;
    const Index row = index[0];
    const double top = rows.top_of(row);
    double total = call.total.load(row * call.total.strides[0]) *
                   WeightsCall::decay_of(rows.old_top_of(row), top);
    for (Index lane = 0; lane < SharedRows::lanes; ++lane)
      total += rows.sums[row * SharedRows::lanes + lane];
    call.total.store(row * call.total.strides[0], total);
    call.top.store(row * call.top.strides[0], top);
  }
};

struct WeightGradElement {
  WeightsCall call;

  DISTOP_SHARED void operator()(const Dims& index) const {
    const auto of_row = [&](const View& view) { return view.load(index[0] * view.strides[0]); };
    const Index at = dot(index, call.scores.strides);
    const Range seen = call.columns_seen_by(index[0]);
    if (index[1] < seen.start || index[1] >= seen.stop) {
      call.scores.store(at, 0);
      call.dscores.store(at, 0);
      return;
    }
    const double weight = std::exp(call.scores.load(at) - WeightsCall::shift_of(of_row(call.top))) /
                          of_row(call.total);
    call.scores.store(at, weight);
    call.dscores.store(at, weight * (call.dscores.load(at) - of_row(call.dots)));
  }
};

}  // namespace distop::cuda
