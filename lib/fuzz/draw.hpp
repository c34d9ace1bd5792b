#pragma once

#include "plan/op_info.hpp"
#include "scenario/catalogue.hpp"

namespace distop {

// A valid case that leans to what libraries get wrong. It depends on its arguments alone. With an
// `op`, that is the case's op, or its first step's. It fails if it finds none. One case in four has
// a hard fill, or with `hard` each that can.
Json draw_case(std::uint64_t seed, Index number, const OpInfo* op, bool hard = false);

// The same as a case of a run. A failure to draw it is that case's error, and ends no run.
Entry draw_entry(std::string name, std::uint64_t seed, Index number, const OpInfo* op,
                 bool hard = false);

}  // namespace distop
