#pragma once

#include <functional>

#include "scenario/json.hpp"

namespace distop {

// The smallest valid case that it can reach from `failing` while `fails` stays true.
Json shrink_case(Json failing, const std::function<bool(const Json&)>& fails);

}  // namespace distop
