#pragma once

#include "runtime/executor.hpp"

// What running and judging a case takes on this machine. With no `tile`, it is gathered.
namespace distop {

// Within the machine's memory, and within what `ulimit` leaves this process.
bool fits_in_memory(const Plan& plan, const Backend& backend, const World& world,
                    std::optional<Index> tile);
// Refuses a case that does not.
void require_memory(const Plan& plan, const Backend& backend, const World& world,
                    std::optional<Index> tile);

}  // namespace distop
