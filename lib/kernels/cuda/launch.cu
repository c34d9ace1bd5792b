#include "kernels/cuda/launch.hpp"

namespace distop::cuda {
namespace {

constexpr int threads_per_block = 256;
constexpr Index most_blocks = 1 << 16;

// A grid-stride loop on 64-bit indices, so any size works.
template <typename Element>
__global__ void __launch_bounds__(threads_per_block)
    each_element(const __grid_constant__ Dims shape, const __grid_constant__ Element element) {
  const Index count = volume(shape);
  const Index step = Index{gridDim.x} * blockDim.x;
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) {
    element(unravel(i, shape));
  }
}

}  // namespace

template <typename Element>
cudaError_t launch(cudaStream_t stream, const Dims& shape, const Element& element) {
  static_assert(sizeof(Dims) + sizeof(Element) <= 4096, "beyond the limit on a kernel's arguments");
  const Index blocks = ceil_div(volume(shape), threads_per_block);
  const auto grid = static_cast<unsigned>(blocks < most_blocks ? blocks : most_blocks);
  each_element<<<grid, threads_per_block, 0, stream>>>(shape, element);
  return cudaGetLastError();
}

DISTOP_INSTANTIATE_LAUNCHES

}  // namespace distop::cuda
