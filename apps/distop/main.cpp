#include <cmath>
#include <cstdlib>

#include "comm/launcher.hpp"
#include "program.hpp"

int main(int argc, char** argv) {
  const int status = distop::run_program({argv, argv + argc}, distop::load_cuda_backend);
  // OpenBLAS would wait for its threads, and those ask for ever for memory that ulimit refuses.
  if (distop::memory_left_by_ulimit() != HUGE_VAL) std::quick_exit(status);
  return status;
}
