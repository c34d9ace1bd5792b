#pragma once

#include <deque>
#include <string_view>

#include "plan/op_info.hpp"

namespace distop {

const std::deque<OpInfo>& all_ops();
// "MaxPool3d" and "max_pool" are both "maxpool".
std::string plain_spelling(std::string_view name);
const OpInfo* find_op(std::string_view name);
// Call it before any case is read.
void register_plugin_op(OpInfo op);

}  // namespace distop
