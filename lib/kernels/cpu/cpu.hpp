#pragma once

#include <memory>

#include "kernels/backend.hpp"

namespace distop {

std::unique_ptr<Backend> make_cpu_backend(int threads);

// The libraries that it was built with, and their versions.
std::string cpu_libraries();

}  // namespace distop
