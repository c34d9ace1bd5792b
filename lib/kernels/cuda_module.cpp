#include "kernels/cuda_module.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "core/error.hpp"
#include "core/files.hpp"

namespace distop {
namespace {

std::string module_path() { return installed_path("lib/distop/libdistop_cuda.so"); }

}  // namespace

bool has_cuda_module() { return std::filesystem::exists(module_path()); }

std::unique_ptr<Backend> load_cuda_backend(const CudaOptions& options) {
  if (!has_cuda_module()) {
    fail(Code::runtime, "",
         "this distop has no CUDA module ({}). Build it where CMake finds the CUDA toolkit and "
         "cuDNN 9.",
         module_path());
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
