#include <cstring>
#include <numeric>

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/loops.hpp"

namespace distop::cpu {
namespace {

// One row of the table's gradient, from the rows of dy that `tokens` name.
template <typename T>
DISTOP_VECTORIZED void add_up_tokens(const T* dy, const Index* tokens, Index count, T* row,
                                     Index width) {
  constexpr Index piece = 512;
  std::array<double, piece> sums;
  for (Index first = 0; first < width; first += piece) {
    const Index length = std::min(piece, width - first);
    std::fill_n(sums.begin(), length, 0);
    for (Index n = 0; n < count; ++n) {
      const T* terms = dy + tokens[n] * width + first;
      for (Index i = 0; i < length; ++i) sums[i] += convert<double>(terms[i]);
    }
    for (Index i = 0; i < length; ++i) row[first + i] = convert<T>(sums[i]);
  }
}

}  // namespace

void lookup(const LookupCall& call) {
  const Index bytes = call.y.shape[1] * size_of(call.y.dtype);
  in_parallel(call.ids.size(), call.y.size(), [&](Range tokens) {
    for (Index token = tokens.start; token < tokens.stop; ++token) {
      const Index row = call.row_of(token);
      std::byte* to = call.y.data + token * bytes;
      if (row < 0) {
        std::memset(to, 0, bytes);
      } else {
        std::memcpy(to, call.table.data + row * bytes, bytes);
      }
    }
  });
}

// The tokens are sorted by their rows, so each row is one thread's and is written once.
void lookup_backward(const LookupCall& call) {
  const Index width = call.table.shape[1];
  std::vector<Index> rows(call.ids.size());
  for (Index token = 0; token < std::ssize(rows); ++token)
    rows[token] = call.row_with_gradient(token);
  const auto row_of = [&](Index token) { return rows[token]; };
  std::vector<Index> tokens(rows.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::stable_sort(tokens, {}, row_of);
  with_type(call.table.dtype, [&]<typename T>(T) {
    in_parallel(call.table.shape[0], call.table.size() + call.y.size(), [&](Range own) {
      for (Index row = own.start; row < own.stop; ++row) {
        const auto hits = std::ranges::equal_range(tokens, row, {}, row_of);
        T* to = call.table.as<T>() + row * width;
        if (hits.empty()) {
          std::memset(to, 0, width * sizeof(T));
        } else {
          add_up_tokens(call.y.as<T>(), &hits[0], std::ssize(hits), to, width);
        }
      }
    });
  });
}

}  // namespace distop::cpu
