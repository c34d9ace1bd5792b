#include <cublas_v2.h>

#include <map>

#include "device.hpp"
#include "kernels/view.hpp"

namespace {

using distop::DType;
using distop::Index;

// Column-major: op(matrix) has `rows` and `columns`.
distop::View matrix(const void* data, cudaDataType type, cublasOperation_t op, Index rows,
                    Index columns, Index leading) {
  const std::map<cudaDataType, DType> dtypes = {{CUDA_R_32F, DType::float32},
                                                {CUDA_R_64F, DType::float64},
                                                {CUDA_R_16F, DType::float16},
                                                {CUDA_R_16BF, DType::bfloat16}};
  device::require(device::owns(data), "matrices lie on the device");
  device::require(leading >= std::max<Index>(1, op == CUBLAS_OP_N ? rows : columns),
                  "a leading dimension covers a column");
  distop::View view =
      distop::View::dense(const_cast<void*>(data), dtypes.at(type), {rows, columns});
  view.strides = op == CUBLAS_OP_N ? distop::Dims{1, leading} : distop::Dims{leading, 1};
  return view;
}

}  // namespace

struct cublasContext {  // NOLINT(readability-identifier-naming)
  cudaStream_t stream = nullptr;
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
};

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasGetVersion(cublasHandle_t /*handle*/, int* version) {
  *version = CUBLAS_VERSION;
  return CUBLAS_STATUS_SUCCESS;
}
const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "the double refused"; }

// C = alpha op(A) op(B) + beta C, and C is not read where beta is 0.
cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* a, cudaDataType type_a, int64_t lda,
    long long stride_a, const void* b, cudaDataType type_b, int64_t ldb, long long stride_b,
    const void* beta, void* c, cudaDataType type_c, int64_t ldc, long long stride_c,
    int64_t batches, cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  const bool wide = compute == CUBLAS_COMPUTE_64F;
  device::require(handle->stream != nullptr, "work goes to the backend's stream");
  device::require(handle->mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION,
                  "sums are formed in the compute type");
  device::require(type_a == type_b && type_a == type_c && wide == (type_a == CUDA_R_64F),
                  "the compute type fits the matrices");
  const auto scalar = [&](const void* at) {
    return wide ? *static_cast<const double*>(at) : *static_cast<const float*>(at);
  };
  // TF32 keeps 10 bits of each factor.
  const auto factor = [compute](double value) {
    if (compute != CUBLAS_COMPUTE_32F_FAST_TF32) return value;
    return double{distop::same_bits<float>(
        distop::same_bits<std::uint32_t>(static_cast<float>(value)) & ~0x1fffU)};
  };
  device::enqueue([=, scale = scalar(alpha), keep = scalar(beta),
                   left = matrix(a, type_a, op_a, m, k, lda),
                   right = matrix(b, type_b, op_b, k, n, ldb),
                   result = matrix(c, type_c, CUBLAS_OP_N, m, n, ldc)] {
    distop::for_each_index({batches, m, n}, [&](const distop::Dims& at) {
      double sum = 0;
      for (Index l = 0; l < k; ++l) {
        sum += factor(left.load(at[0] * stride_a + dot({at[1], l}, left.strides))) *
               factor(right.load(at[0] * stride_b + dot({l, at[2]}, right.strides)));
      }
      const Index offset = at[0] * stride_c + dot(at.from(1), result.strides);
      result.store(offset, scale * sum + (keep == 0 ? 0 : keep * result.load(offset)));
    });
  });
  return CUBLAS_STATUS_SUCCESS;
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
