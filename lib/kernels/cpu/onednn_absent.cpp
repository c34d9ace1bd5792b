#include "kernels/cpu/onednn.hpp"

namespace distop::cpu {

struct OneDnn::State {};

OneDnn::OneDnn() = default;
OneDnn::~OneDnn() = default;
bool OneDnn::conv(Backend& /*backend*/, const ConvCall& /*call*/) { return state_ != nullptr; }
bool OneDnn::gemm(const GemmCall& /*call*/) { return false; }
std::string OneDnn::version() { return "no oneDNN"; }

}  // namespace distop::cpu
