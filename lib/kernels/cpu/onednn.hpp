#pragma once

#include <memory>
#include <string>

#include "kernels/backend.hpp"

namespace distop::cpu {

// float32 on oneDNN. Each function returns false, having done nothing, where another path is
// quicker or the library is absent.
class OneDnn {
 public:
  OneDnn();
  ~OneDnn();
  OneDnn(const OneDnn&) = delete;
  OneDnn& operator=(const OneDnn&) = delete;

  bool conv(Backend& backend, const ConvCall& call);
  static bool gemm(const GemmCall& call);
  static std::string version();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace distop::cpu
