#pragma once

#include <functional>

#include "ops/registry.hpp"
#include "scenario/json.hpp"

namespace distop {

// A valid case that leans to what libraries get wrong. It depends on its arguments alone. With an
// `op`, that is the case's op, or its first step's.
Json draw_case(std::uint64_t seed, Index number, const OpInfo* op);

// The smallest valid case that it can reach from `failing` while `fails` stays true.
Json shrink_case(Json failing, const std::function<bool(const Json&)>& fails);

}  // namespace distop
