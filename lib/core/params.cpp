#include "core/params.hpp"

#include "core/error.hpp"

namespace distop {

const std::optional<Param>& Params::find(std::string_view name) const {
  const auto found = values_.find(name);
  DISTOP_ASSERT(found != values_.end(),
                fmt::format("an op asks for the parameter \"{}\", which it does not take", name));
  return found->second;
}

const Param& Params::operator[](std::string_view name) const {
  const std::optional<Param>& param = find(name);
  if (!param) {
    fail(Code::missing_key, fmt::format("params.{}", name), "this op needs \"{}\".", name);
  }
  return *param;
}

}  // namespace distop
