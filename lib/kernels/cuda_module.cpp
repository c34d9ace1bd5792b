#include "kernels/cuda_module.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "core/error.hpp"

namespace distop {
namespace {

// Relative to the program, so that an installation can be moved.
std::filesystem::path module_path() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() /
         "lib/distop/libdistop_cuda.so";
}

}  // namespace

bool has_cuda_module() { return std::filesystem::exists(module_path()); }

std::unique_ptr<Backend> load_cuda_backend(const CudaOptions& options) {
  if (!has_cuda_module()) {
    fail(Code::runtime, "",
         "this distop has no CUDA module ({}). Build it where CMake finds the CUDA toolkit and "
         "cuDNN 9.",
         module_path().string());
  }
  // Looking for the driver first spares machines without one the cost of the other libraries.
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    fail(Code::runtime, "",
         "no NVIDIA driver is installed (libcuda.so.1 was not found), so no GPU is usable.");
  }
  void* module = dlopen(module_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = module == nullptr ? nullptr : dlsym(module, "distop_make_cuda_backend");
  if (symbol == nullptr)
    fail(Code::runtime, "", "the CUDA module cannot be loaded: {}.",
         dlerror());  // NOLINT(concurrency-mt-unsafe)
  std::string reason;
  std::unique_ptr<Backend> backend(reinterpret_cast<MakeCudaBackend>(symbol)(options, reason));
  if (!backend) throw Error(Code::runtime, "", reason);
  return backend;
}

}  // namespace distop
