// distop with its CUDA backend linked to the test double, in place of the module.
#include "core/error.hpp"
#include "kernels/cuda/backend.hpp"
#include "program.hpp"

int main(int argc, char** argv) {
  return distop::run_program({argv, argv + argc}, [](const distop::CudaOptions& options) {
    std::string reason;
    std::unique_ptr<distop::Backend> backend(distop_make_cuda_backend(options, reason));
    if (!backend) throw distop::Error(distop::Code::runtime, "", reason);
    return backend;
  });
}
