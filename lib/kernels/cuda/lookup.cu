#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/launch.hpp"

// Either pass first finds each token's row.
namespace distop::cuda {
namespace {

struct FindRowsKernel {
  LookupCall call;
  bool is_backward;
  Index* rows;

  DISTOP_SHARED void operator()(Index token) const {
    rows[token] = is_backward ? call.row_with_gradient(token) : call.row_of(token);
  }
};

// A warp copies a row.
template <typename Stored>
struct LookupKernel {
  const Stored* table;
  Stored* y;
  const Index* rows;
  Index width;

  DISTOP_SHARED void operator()(Index thread) const {
    constexpr int run = run_length<Stored>;
    const Index token = thread / warp_size;
    const Index row = rows[token];
    for (Index first = thread % warp_size; first < width; first += Index{run} * warp_size) {
      const auto column_of = [&](int k) { return first + Index{k} * warp_size; };
      std::array<Stored, run> values{};
      unrolled<run>([&](int k) {
        if (row >= 0 && column_of(k) < width) values[k] = table[row * width + column_of(k)];
      });
      unrolled<run>([&](int k) {
        if (column_of(k) < width) y[token * width + column_of(k)] = values[k];
      });
    }
  }
};

// A thread owns one column of the rows whose numbers end in its bits, and adds their tokens in
// order.
template <typename Stored>
struct AddToRowsKernel {
  const Stored* dy;
  Arithmetic<Stored>* table;
  const Index* rows;
  Index tokens;
  Index width;
  Index owners;  // of a column: a power of two

  DISTOP_SHARED void operator()(Index thread) const {
    Digits owner{thread};
    const Index column = owner.next(width);
    for (Index token = 0; token < tokens; ++token) {
      const Index row = rows[token];
      if (row >= 0 && (row & (owners - 1)) == owner.rest)
        table[row * width + column] += convert<Arithmetic<Stored>>(dy[token * width + column]);
    }
  }
};

Buffer find_rows(const Queue& queue, const LookupCall& call, bool is_backward) {
  Buffer rows = queue.memory.take(call.ids.size() * Index{sizeof(Index)});
  launch(queue.stream, call.ids.size(),
         FindRowsKernel{call, is_backward, reinterpret_cast<Index*>(rows.get())});
  return rows;
}

}  // namespace

void lookup(const Queue& queue, const LookupCall& call) {
  DISTOP_ASSERT(call.table.dtype == call.y.dtype, "a lookup is asked to convert");
  const Buffer rows = find_rows(queue, call, /*is_backward=*/false);
  with_type(call.y.dtype, [&]<typename Stored>(Stored) {
    launch(queue.stream, call.y.shape[0] * warp_size,
           LookupKernel<Stored>{.table = call.table.as<Stored>(),
                                .y = call.y.as<Stored>(),
                                .rows = reinterpret_cast<const Index*>(rows.get()),
                                .width = call.y.shape[1]});
  });
}

void lookup_backward(const Queue& queue, const LookupCall& call) {
  const Buffer rows = find_rows(queue, call, /*is_backward=*/true);
  const Index width = call.y.shape[1];
  Index owners = 1;
  while (owners < call.table.shape[0] && owners * width < threads_to_fill_a_gpu / 2) owners *= 2;
  with_float_type(call.y.dtype, [&]<typename Stored>(Stored) {
    launch(queue.stream, owners * width,
           AddToRowsKernel<Stored>{.dy = call.y.as<Stored>(),
                                   .table = call.table.as<Arithmetic<Stored>>(),
                                   .rows = reinterpret_cast<const Index*>(rows.get()),
                                   .tokens = call.y.shape[0],
                                   .width = width,
                                   .owners = owners});
  });
}

}  // namespace distop::cuda
