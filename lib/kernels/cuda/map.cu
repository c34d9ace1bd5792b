#include <bit>

#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/map_kernel.hpp"

namespace distop::cuda {
namespace {

// Runs go along the rows, unless going across them reads better.
int dim_of_runs(const MapCall& call) {
  const Dims& shape = call.shape();
  const int last = shape.size() - 1;
  for (int d = last; d >= 0; --d) {
    if (call.reduces(d)) return d;
  }
  // A transposed argument: each thread then reads a whole sector of it.
  const View& data = call.views[call.count == 0 ? 0 : 1];
  for (int d = 0; d < last; ++d) {
    if (data.strides[last] > 1 && data.strides[d] == 1) return d;
  }
  return last > 0 && shape[last] < warp_size && shape[last - 1] > shape[last] ? last - 1 : last;
}

// All but that of the runs: first the kept, then the reduced.
Dims other_dims(const MapCall& call, int run_dim) {
  Dims dims;
  for (const bool reduced : {false, true}) {
    for (int d = 0; d < call.shape().size(); ++d) {
      if (d != run_dim && call.reduces(d) == reduced) dims.push_back(d);
    }
  }
  return dims;
}

Walk walk_of(const MapCall& call, int run_dim, int run) {
  const bool is_along_rows = run_dim == call.shape().size() - 1;
  const Index length = call.shape()[run_dim];
  const auto runs = static_cast<unsigned>(std::min<Index>(ceil_div(length, run), warp_size));
  const int lanes = is_along_rows ? static_cast<int>(std::bit_ceil(runs)) : 1;
  Walk walk{.extents = call.views[0].reordered(other_dims(call, run_dim)).shape,
            .length = length,
            .segments = ceil_div(length, Index{lanes} * run),
            .lanes = lanes,
            .results = 0,
            .rows_per_result = 1,
            .parts = 0,
            .parts_are_neighbours = is_along_rows};
  walk.results = volume(walk.extents);
  walk.parts = walk.segments;
  if (!call.reduces()) return walk;
  walk.results = volume(call.result_shape());
  walk.rows_per_result = volume(walk.extents) / walk.results;
  constexpr Index fewest_steps_in_a_part = 4;
  const Index most_parts = walk.rows_per_result * walk.segments / fewest_steps_in_a_part;
  walk.parts =
      std::max<Index>(std::min(threads_to_fill_a_gpu / (walk.results * lanes), most_parts), 1);
  return walk;
}

WalkedView walked(const View& view, const Dims& others, int run_dim) {
  return {.data = view.data,
          .dtype = view.dtype,
          .strides = view.reordered(others).strides,
          .stride = view.strides[run_dim]};
}

// The parts of each result are the terms of another reduction.
MapCall finishing(const MapCall& call, const Walk& walk, double* partials) {
  Dims kept;
  for (int d = 0; d < call.shape().size(); ++d) {
    if (!call.reduces(d)) kept.push_back(d);
  }
  const int at = walk.parts_are_neighbours ? kept.size() : 0;
  View result = call.views[0].reordered(kept).with_dim(at);
  result.shape[at] = walk.parts;
  result.strides[at] = 0;
  return {.reduce = call.reduce,
          .count = 1,
          .views = {result, View::dense(partials, DType::float64, result.shape)}};
}

template <typename T, int Arity = 1>
void launch_map(const Queue& queue, const MapCall& call, int arity) {
  if constexpr (Arity < max_arguments) {
    if (arity > Arity) return launch_map<T, Arity + 1>(queue, call, arity);
  }
  const int run_dim = dim_of_runs(call);
  const Dims others = other_dims(call, run_dim);
  const Walk walk = walk_of(call, run_dim, run_length<T>);
  const Index teams = walk.results * walk.parts;
  const bool has_partials = call.reduces() && walk.parts > 1;
  const Buffer partials =
      has_partials ? queue.memory.take(teams * Index{sizeof(double)}) : Buffer();
  MapKernel<T, Arity> kernel{.formula = call.formula,
                             .reduces = call.reduces(),
                             .reduction = call.reduce,
                             .factor = call.factor,
                             .walk = walk,
                             .views = {},
                             .partials = reinterpret_cast<double*>(partials.get())};
  for (int i = 0; i < Arity; ++i) {
    if (i < call.count) kernel.views[i] = walked(call.views[i + 1], others, run_dim);
    kernel.views[i].constant = call.constants[i];
  }
  kernel.views[Arity] = walked(call.views[0], others, run_dim);
  launch_teams(queue.stream, teams, walk.lanes, kernel);
  if (has_partials) map(queue, finishing(call, walk, kernel.partials));
}

}  // namespace

void map(const Queue& queue, MapCall call) {
  coalesce(call.views.data(), call.count + 1);
  const int arity = formula::arity_of(call.formula);
  const bool has_narrow_kernel = arity == 1 || call.reduce == Reduce::sum;
  if (call.in_float32 && has_narrow_kernel) return launch_map<float>(queue, call, arity);
  launch_map<double>(queue, call, arity);
}

}  // namespace distop::cuda
