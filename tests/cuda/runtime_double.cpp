#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "device.hpp"
#include "kernels/cuda/launch.hpp"

namespace {

constexpr std::size_t address_space = std::size_t{1} << 32;

struct State {
  char* base = static_cast<char*>(
      mmap(nullptr, address_space, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::size_t top = 0;
  std::size_t used = 0;
  std::map<const void*, std::size_t> sizes;
  std::map<const char*, std::size_t> pinned;
  std::vector<std::function<void()>> queue;
};

State& state() {
  static State instance;
  return instance;
}

std::size_t setting(const char* name, std::size_t fallback) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text == nullptr ? fallback : std::strtoull(text, nullptr, 10);
}

void drain() {
  if (state().queue.empty()) return;
  mprotect(state().base, address_space, PROT_READ | PROT_WRITE);
  for (const auto& work : state().queue) work();
  state().queue.clear();
  mprotect(state().base, address_space, PROT_NONE);
}

bool is_pinned(const void* pointer) {
  const auto* at = static_cast<const char*>(pointer);
  const auto after = state().pinned.upper_bound(at);
  return after != state().pinned.begin() && at < std::prev(after)->first + std::prev(after)->second;
}

}  // namespace

void device::enqueue(std::function<void()> work) { state().queue.push_back(std::move(work)); }

bool device::owns(const void* pointer) {
  const auto after = state().sizes.upper_bound(pointer);
  return after != state().sizes.begin() &&
         pointer < static_cast<const char*>(std::prev(after)->first) + std::prev(after)->second;
}

void device::require(bool condition, const std::string& rule) {
  if (condition) return;
  std::fputs(("misuse of the GPU's API: " + rule + "\n").c_str(), stderr);
  std::abort();
}

template <typename Element>
cudaError_t distop::cuda::launch(cudaStream_t stream, const Dims& shape, const Element& element) {
  device::require(stream != nullptr, "work goes to the backend's stream");
  device::require(volume(shape) > 0, "a grid has at least one block");
  device::enqueue([=] { for_each_index(shape, element); });
  return cudaSuccess;
}

namespace distop::cuda {
DISTOP_INSTANTIATE_LAUNCHES
}

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  // One process can be left without a GPU, by its rank.
  if (setting("OMPI_COMM_WORLD_RANK", 0) == setting("DOUBLE_RANK_WITHOUT_GPU", SIZE_MAX))
    return cudaErrorInsufficientDriver;
  *count = 2;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int device) {
  return device >= 0 && device < 2 ? cudaSuccess : cudaErrorInvalidDevice;
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  std::strncpy(static_cast<char*>(properties->name), "test double", sizeof properties->name);
  properties->major = 99;
  return cudaSuccess;
}
cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t /*status*/) { return "the double refused"; }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = reinterpret_cast<cudaStream_t>(&state());
  return cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  device::require(stream != nullptr, "work goes to the backend's stream");
  drain();
  return cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  State& device = state();
  if (device.used + bytes > setting("DOUBLE_MEMORY_BYTES", address_space) ||
      device.top + bytes > address_space) {
    return cudaErrorMemoryAllocation;
  }
  *memory = device.base + device.top;
  device.top += (bytes + 255) / 256 * 256;
  device.used += device.sizes[*memory] = bytes;
  device::enqueue([fresh = *memory, bytes] { std::memset(fresh, 0xff, bytes); });
  return cudaSuccess;
}
cudaError_t cudaFree(void* memory) {
  drain();
  state().used -= state().sizes.at(memory);
  state().sizes.erase(memory);
  return cudaSuccess;
}
cudaError_t cudaMallocHost(void** memory, std::size_t bytes) {
  char* block = new char[bytes];
  std::memset(block, 0xff, bytes);
  state().pinned[block] = bytes;
  *memory = block;
  return cudaSuccess;
}
cudaError_t cudaFreeHost(void* memory) {
  drain();
  state().pinned.erase(static_cast<char*>(memory));
  delete[] static_cast<char*>(memory);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  device::require(stream != nullptr, "work goes to the backend's stream");
  device::require(kind == cudaMemcpyDeviceToHost ? is_pinned(to) : device::owns(to),
                  "a copy's target is what its kind says");
  device::require(kind == cudaMemcpyHostToDevice ? is_pinned(from) : device::owns(from),
                  "a copy's source is what its kind says");
  device::enqueue([=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
