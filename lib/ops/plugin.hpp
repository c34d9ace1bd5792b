#pragma once

#include <string>

namespace distop {

// Registers the ops of a shared library. It stays loaded until the process ends.
void load_plugin(const std::string& path);

}  // namespace distop
