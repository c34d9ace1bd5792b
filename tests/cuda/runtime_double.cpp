#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "device.hpp"

namespace {

constexpr std::size_t address_space = std::size_t{1} << 32;

// Changing the protection costs time for each page, so the pages are huge. Only shared memory,
// whose pages are small, can have a mirror.
char* reserve() {
  const int sharing = device::setting("DOUBLE_CUDA_AWARE_MPI", 0) == 2 ? MAP_SHARED : MAP_PRIVATE;
  void* memory =
      mmap(nullptr, address_space, PROT_NONE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  device::require(memory != MAP_FAILED, "there is address space for the GPU's memory");
  madvise(memory, address_space, MADV_HUGEPAGE);
  return static_cast<char*>(memory);
}

struct State {
  char* base = reserve();
  char* mirror = nullptr;  // the same pages, and always readable
  std::size_t top = 0;
  std::size_t used = 0;
  std::map<const void*, std::size_t> sizes;
  std::map<const char*, std::size_t> pinned;
  std::vector<std::function<void()>> queue;
  int gpu = 0;
  std::size_t kernels = 0;
  bool lost = false;
};

State& state() {
  static State instance;
  return instance;
}

thread_local bool has_context = false;  // NOLINT(*-avoid-non-const-global-variables)

cudaError_t health() { return state().lost ? cudaErrorIllegalAddress : cudaSuccess; }

std::size_t own_rank() { return device::setting("OMPI_COMM_WORLD_RANK", 0); }
std::size_t total_memory() { return device::setting("DOUBLE_MEMORY_BYTES", address_space); }

void drain() {
  if (state().queue.empty()) return;
  mprotect(state().base, address_space, PROT_READ | PROT_WRITE);
  for (const auto& work : state().queue) {
    if (!state().lost) work();
  }
  state().queue.clear();
  mprotect(state().base, address_space, PROT_NONE);
}

bool is_pinned(const void* pointer) {
  const auto* at = static_cast<const char*>(pointer);
  const auto after = state().pinned.upper_bound(at);
  return after != state().pinned.begin() && at < std::prev(after)->first + std::prev(after)->second;
}

}  // namespace

std::size_t device::setting(const char* name, std::size_t fallback) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text == nullptr ? fallback : std::strtoull(text, nullptr, 10);
}

std::size_t device::fault_setting(const char* name) {
  return own_rank() == setting("DOUBLE_FAULTY_RANK", 0) ? setting(name, 0) : 0;
}

void device::enqueue(std::function<void()> work) { state().queue.push_back(std::move(work)); }

void device::enqueue_kernel(std::function<void()> work) {
  static const std::size_t fatal = fault_setting("DOUBLE_ILLEGAL_ADDRESS");
  if (++state().kernels == fatal) work = [] { state().lost = true; };
  enqueue(std::move(work));
}

bool device::is_lost() { return state().lost; }

void* device::exposed(const void* pointer) {
  State& device = state();
  if (device.mirror == nullptr) {
    device.mirror = static_cast<char*>(mremap(device.base, 0, address_space, MREMAP_MAYMOVE));
    mprotect(device.mirror, address_space, PROT_READ | PROT_WRITE);
  }
  return device.mirror + (static_cast<const char*>(pointer) - device.base);
}

bool device::thread_has_context() { return has_context; }

const device::TensorCore& device::tensor_core() { return state().gpu == 0 ? h100 : a100; }

bool device::sums_backwards(bool aligned) { return aligned == (state().gpu == 1); }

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

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  if (own_rank() == device::setting("DOUBLE_RANK_WITHOUT_GPU", SIZE_MAX))
    return cudaErrorInsufficientDriver;
  *count = 2;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= 2) return cudaErrorInvalidDevice;
  if (device != state().gpu) state().gpu = device;  // a second thread only reads it
  has_context = true;
  return cudaSuccess;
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
cudaError_t cudaGetLastError() { return health(); }
const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorIllegalAddress ? "an illegal memory access was encountered"
                                           : "the double refused";
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = reinterpret_cast<cudaStream_t>(&state());
  return cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  device::require(stream != nullptr, "work goes to the backend's stream");
  static const bool logs = device::setting("DOUBLE_LOG_WAITS", 0) == 1;
  if (logs)
    std::fputs(("waits for " + std::to_string(state().queue.size()) + "\n").c_str(), stderr);
  drain();
  return health();
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *total = total_memory();
  *free = *total - state().used;
  return health();
}
cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  State& device = state();
  if (device.lost) return health();
  if (device.used + bytes > total_memory() || device.top + bytes > address_space)
    return cudaErrorMemoryAllocation;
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
  return health();
}
cudaError_t cudaMallocHost(void** memory, std::size_t bytes) {
  if (state().lost) return health();
  char* block = new char[bytes];
  std::memset(block, 0xff, bytes);
  state().pinned[block] = bytes;
  *memory = block;
  if (device::setting("DOUBLE_LOG_PINNED", 0) == 1) {
    std::size_t total = 0;
    for (const auto& piece : state().pinned) total += piece.second;
    std::fputs(("pinned: " + std::to_string(total) + "\n").c_str(), stderr);
  }
  return cudaSuccess;
}
cudaError_t cudaFreeHost(void* memory) {
  drain();
  state().pinned.erase(static_cast<char*>(memory));
  delete[] static_cast<char*>(memory);
  return health();
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  device::require(stream != nullptr, "work goes to the backend's stream");
  device::require(kind == cudaMemcpyDeviceToHost ? is_pinned(to) : device::owns(to),
                  "a copy's target is what its kind says");
  device::require(kind == cudaMemcpyHostToDevice ? is_pinned(from) : device::owns(from),
                  "a copy's source is what its kind says");
  device::enqueue([=] { std::memcpy(to, from, bytes); });
  return health();
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
