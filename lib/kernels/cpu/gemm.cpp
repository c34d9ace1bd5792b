#ifdef DISTOP_HAS_OPENBLAS
#include <cblas.h>
#endif

#include <climits>

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/loops.hpp"

namespace distop::cpu {
namespace {

template <typename T>
T* member(const Matrix& matrix, Index batch) {
  return reinterpret_cast<T*>(matrix.data) + batch * matrix.batch_stride;
}

template <typename T>
void plain_gemm(const GemmCall& call, Index batch) {
  const auto at = [&](const Matrix& matrix, Index row, Index column) -> T& {
    if (matrix.transposed) std::swap(row, column);
    return member<T>(matrix, batch)[row * matrix.leading + column];
  };
  for (Index i = 0; i < call.m; ++i) {
    if (!call.adds) std::fill_n(&at(call.c, i, 0), call.n, T{0});
    for (Index l = 0; l < call.k; ++l) {
      const T factor = static_cast<T>(call.factor) * at(call.a, i, l);
      for (Index j = 0; j < call.n; ++j) at(call.c, i, j) += factor * at(call.b, l, j);
    }
  }
}

#ifdef DISTOP_HAS_OPENBLAS
template <typename T, typename Routine>
void blas_gemm(Routine routine, const GemmCall& call, Index batch) {
  const auto narrow = [](Index value) { return static_cast<blasint>(value); };
  const auto turn = [](const Matrix& m) { return m.transposed ? CblasTrans : CblasNoTrans; };
  routine(CblasRowMajor, turn(call.a), turn(call.b), narrow(call.m), narrow(call.n), narrow(call.k),
          static_cast<T>(call.factor), member<T>(call.a, batch), narrow(call.a.leading),
          member<T>(call.b, batch), narrow(call.b.leading), call.adds ? T{1} : T{0},
          member<T>(call.c, batch), narrow(call.c.leading));
}

bool suits_blas(const GemmCall& call) {
  constexpr Index smallest_worth_a_call = 256;
  return call.m * call.n * call.k >= smallest_worth_a_call &&
         std::max({call.m, call.n, call.k, call.a.leading, call.b.leading, call.c.leading}) <
             INT_MAX;
}
#endif

}  // namespace

void gemm(const GemmCall& call) {
  for (Index batch = 0; batch < call.batch; ++batch) {
#ifdef DISTOP_HAS_OPENBLAS
    if (suits_blas(call)) {
      if (call.dtype == DType::float64) {
        blas_gemm<double>(cblas_dgemm, call, batch);
      } else {
        blas_gemm<float>(cblas_sgemm, call, batch);
      }
      continue;
    }
#endif
    with_float(call.dtype, [&]<typename T>(T) { plain_gemm<T>(call, batch); });
  }
}

#ifdef DISTOP_HAS_OPENBLAS
void set_blas_threads(int threads) { openblas_set_num_threads(threads); }

std::string blas_version() {
  // The core is worth showing: a wrong OPENBLAS_CORETYPE costs a factor of 2 to 4.
  const std::string config = openblas_get_config();
  return config.substr(0, config.find(' ', config.find(' ') + 1)) + " (" + openblas_get_corename() +
         ")";
}
#else
void set_blas_threads(int /*threads*/) {}
std::string blas_version() { return "no BLAS"; }
#endif

}  // namespace distop::cpu
