#pragma once

#include <functional>
#include <memory>

#include "kernels/cuda_module.hpp"
#include "settings.hpp"

namespace distop {

using CudaLoader = std::function<std::unique_ptr<Backend>(const CudaOptions&)>;

// The whole program; it returns the exit status.
int run_program(const Words& arguments, const CudaLoader& load_cuda);

}  // namespace distop
