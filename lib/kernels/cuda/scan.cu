#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/launch.hpp"

// Where the lines are too few to fill the GPU, each is cut into segments. One launch adds up the
// segments, their totals are scanned, and another launch scans each segment from its start. CUB's
// device-wide scan would read the data only once, but its order of addition changes from run to
// run.
namespace distop::cuda {
namespace {

template <typename Stored>
struct ScanKernel {
  struct Line {
    const Stored* from;
    Stored* to;
    Index from_step;
    Index to_step;
    Index length;
    double start;

    DISTOP_SHARED Stored term(Index i) const { return from[i * from_step]; }
    DISTOP_SHARED void store(Index i, double sum) const {
      if (to != nullptr) to[i * to_step] = convert<Stored>(sum);
    }
  };

  ScanCall call;
  Index lines;
  Index segment_length;
  double* totals;  // [segments, lines]
  bool only_adds_up;

  DISTOP_SHARED Line line(Index team) const {
    Digits digits{team};
    Index from = 0;
    Index to = 0;
    Index start = 0;
    for (int d = call.to.shape.size() - 1; d >= 0; --d) {
      const Index index = digits.next(call.to.shape[d]);
      from += index * call.from.strides[d];
      to += index * call.to.strides[d];
      start += index * call.start.strides[d];
    }
    const Index first = digits.rest * segment_length;
    Line own{.from = call.from.as<Stored>() + from + first * call.from_step,
             .to = nullptr,
             .from_step = call.from_step,
             .to_step = call.to_step,
             .length = std::min(Index{segment_length}, call.length - first),
             .start = 0};
    if (only_adds_up) return own;
    own.to = call.to.as<Stored>() + to + first * call.to_step;
    own.start = first == 0 ? call.start.load(start) : totals[team - lines];
    return own;
  }
  DISTOP_SHARED void finish(Index team, double sum) const {
    if (only_adds_up) totals[team] = sum;
  }
};

}  // namespace

void scan(const Queue& queue, const ScanCall& call) {
  DISTOP_ASSERT(call.from.dtype == call.to.dtype, "a scan is asked to convert");
  constexpr Index fewest_terms_of_a_lane = 32;
  constexpr Index enough_threads = threads_to_fill_a_gpu / 8;
  const Index lines = call.to.size();
  const bool are_side_by_side =
      lines >= warp_size && call.to.strides.back() < std::abs(call.to_step);
  const int lanes = are_side_by_side || call.length < warp_size ? 1 : warp_size;
  const Index wanted =
      lines * lanes >= enough_threads ? 1 : threads_to_fill_a_gpu / (lines * lanes);
  const Index length =
      std::max(ceil_div(call.length, wanted * lanes), fewest_terms_of_a_lane) * lanes;
  const Index segments = ceil_div(call.length, length);
  const Index teams = lines * segments;
  const Buffer totals = segments > 1 ? queue.memory.take(teams * Index{sizeof(double)}) : Buffer();
  with_type(call.to.dtype, [&]<typename Stored>(Stored) {
    ScanKernel<Stored> kernel{.call = call,
                              .lines = lines,
                              .segment_length = length,
                              .totals = reinterpret_cast<double*>(totals.get()),
                              .only_adds_up = true};
    if (segments > 1) {
      launch_scans(queue.stream, teams, lanes, kernel);
      const View first = View::dense(totals.get(), DType::float64, call.to.shape);
      scan(queue, {.from = first,
                   .to = first,
                   .start = call.start,
                   .length = segments,
                   .from_step = lines,
                   .to_step = lines});
    }
    kernel.only_adds_up = false;
    launch_scans(queue.stream, teams, lanes, kernel);
  });
}

}  // namespace distop::cuda
