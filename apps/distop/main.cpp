#include "program.hpp"

int main(int argc, char** argv) {
  return distop::run_program({argv, argv + argc}, distop::load_cuda_backend);
}
