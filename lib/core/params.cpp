#include "core/params.hpp"

#include "core/error.hpp"

namespace distop {

const Param& Params::operator[](std::string_view name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) {
    fail(Code::missing_key, fmt::format("params.{}", name), "this op needs \"{}\".", name);
  }
  return found->second;
}

}  // namespace distop
