#include "kernels/cuda/status.hpp"

#include "core/error.hpp"

namespace distop::cuda {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  fail(Code::runtime, "", "CUDA failed while {}: {}.", doing, cudaGetErrorString(status));
}

void check(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(Code::runtime, "", "cuBLAS failed while {}: {}.", doing, cublasGetStatusString(status));
}

void check(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  fail(Code::runtime, "", "cuDNN failed while {}: {}. {}", doing, cudnnGetErrorString(status),
       detail.data());
}

}  // namespace distop::cuda
