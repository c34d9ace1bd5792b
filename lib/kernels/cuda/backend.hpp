#pragma once

#include "kernels/cuda_module.hpp"

// The module's export, of the type MakeCudaBackend. No exception leaves it.
extern "C" [[gnu::visibility("default")]] distop::Backend* distop_make_cuda_backend(
    const distop::CudaOptions& options, std::string& reason);
