#pragma once

#include "runtime/executor.hpp"

// What running and judging a case takes on this machine. With no `tile`, it is gathered.
namespace distop {

// In bytes.
double memory_needed(const Plan& plan, const Backend& backend, const World& world,
                     std::optional<Index> tile);

// Refuses a case that needs more than there is.
void require_memory(const Plan& plan, const Backend& backend, const World& world,
                    std::optional<Index> tile);

}  // namespace distop
