#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/launch.hpp"

// Attention's weights. A warp takes a row.
namespace distop::cuda {
namespace {

template <typename T>
struct ScoreRows {
  static constexpr int run = run_length<T>;

  WeightsCall call;
  T* tops;  // by row: the new ones

  DISTOP_SHARED static T* row_of(const View& matrix, Index row) {
    return matrix.as<T>() + row * matrix.strides[0];
  }

  // The run of a row that begins at `first`, with `unseen` for what is not seen.
  DISTOP_SHARED static std::array<T, run> load(const T* row, Range seen, Index first, T unseen) {
    std::array<T, run> values;
    unrolled<run>([&](int k) {
      const Index column = first + Index{k} * warp_size;
      values[k] = is_within(seen, column) ? row[column] : unseen;
    });
    return values;
  }
  DISTOP_SHARED static bool is_within(Range seen, Index column) {
    return column >= seen.start && column < seen.stop;
  }
};

template <typename T>
struct TopKernel : ScoreRows<T> {
  using Rows = ScoreRows<T>;

  DISTOP_SHARED static bool combines() { return true; }
  DISTOP_SHARED static Reduce reduce() { return Reduce::max; }
  DISTOP_SHARED Accumulator part(Index row, int lane) const {
    const Range seen = this->call.columns_seen_by(row);
    const T* scores = Rows::row_of(this->call.scores, row);
    T top = *Rows::row_of(this->call.top, row);
    for (Index first = seen.start + lane; first < seen.stop; first += Rows::run * warp_size) {
      const auto values = Rows::load(scores, seen, first, top);
      unrolled<Rows::run>([&](int k) { top = values[k] > top ? values[k] : top; });
    }
    return {top, 0};
  }
  DISTOP_SHARED void finish(Index row, Accumulator top) const {
    this->tops[row] = static_cast<T>(top.value);
  }
};

template <typename T>
struct WeightsKernel : ScoreRows<T> {
  using Rows = ScoreRows<T>;

  DISTOP_SHARED static bool combines() { return true; }
  DISTOP_SHARED static Reduce reduce() { return Reduce::sum; }
  DISTOP_SHARED T decay_of(Index row) const {
    return WeightsCall::decay_of(*Rows::row_of(this->call.top, row), this->tops[row]);
  }
  DISTOP_SHARED Accumulator part(Index row, int lane) const {
    const Range seen = this->call.columns_seen_by(row);
    const Index columns = this->call.scores.shape[1];
    const T shift = WeightsCall::shift_of(this->tops[row]);
    T* scores = Rows::row_of(this->call.scores, row);
    double sum = 0;
    for (Index first = lane; first < columns; first += Rows::run * warp_size) {
      const auto values = Rows::load(scores, seen, first, 0);
      unrolled<Rows::run>([&](int k) {
        const Index column = first + Index{k} * warp_size;
        const T weight = Rows::is_within(seen, column) ? std::exp(values[k] - shift) : 0;
        if (column < columns) scores[column] = weight;
        sum += weight;
      });
    }
    const T decay = decay_of(row);
    T* y = Rows::row_of(this->call.y, row);
    for (Index d = lane; d < this->call.y.shape[1]; d += warp_size) y[d] *= decay;
    return {sum, 0};
  }
  DISTOP_SHARED void finish(Index row, Accumulator sum) const {
    T& total = *Rows::row_of(this->call.total, row);
    total = static_cast<T>(total * decay_of(row) + sum.value);
    *Rows::row_of(this->call.top, row) = this->tops[row];
  }
};

template <typename T>
struct WeightsGradKernel : ScoreRows<T> {
  using Rows = ScoreRows<T>;

  DISTOP_SHARED void operator()(Index thread) const {
    const WeightsCall& own = this->call;
    const Index row = thread / warp_size;
    const Range seen = own.columns_seen_by(row);
    const Index columns = own.scores.shape[1];
    const T shift = WeightsCall::shift_of(*Rows::row_of(own.top, row));
    const T share = 1 / *Rows::row_of(own.total, row);
    const T dot = *Rows::row_of(own.dots, row);
    T* scores = Rows::row_of(own.scores, row);
    T* dscores = Rows::row_of(own.dscores, row);
    for (Index first = thread % warp_size; first < columns; first += Rows::run * warp_size) {
      const auto values = Rows::load(scores, seen, first, 0);
      const auto slopes = Rows::load(dscores, seen, first, 0);
      unrolled<Rows::run>([&](int k) {
        const Index column = first + Index{k} * warp_size;
        if (column >= columns) return;
        const bool is_seen = Rows::is_within(seen, column);
        const T weight = std::exp(values[k] - shift) * share;
        scores[column] = is_seen ? weight : 0;
        dscores[column] = is_seen ? weight * (slopes[k] - dot) : 0;
      });
    }
  }
};

}  // namespace

void weigh(const Queue& queue, const WeightsCall& call) {
  const Index rows = call.scores.shape[0];
  const Buffer tops = queue.memory.take(rows * size_of(call.scores.dtype));
  with_float_type(call.scores.dtype, [&]<typename Stored>(Stored) {
    using T = Arithmetic<Stored>;
    const ScoreRows<T> scores{call, reinterpret_cast<T*>(tops.get())};
    launch_teams(queue.stream, rows, warp_size, TopKernel<T>{scores});
    launch_teams(queue.stream, rows, warp_size, WeightsKernel<T>{scores});
  });
}

void weigh_backward(const Queue& queue, const WeightsCall& call) {
  with_float_type(call.scores.dtype, [&]<typename Stored>(Stored) {
    launch(queue.stream, call.scores.shape[0] * warp_size,
           WeightsGradKernel<Arithmetic<Stored>>{{call, nullptr}});
  });
}

}  // namespace distop::cuda
