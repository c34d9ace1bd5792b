#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "plan/plan.hpp"

// Faults planted on purpose, to show that the checks catch them.
namespace distop {

enum class FaultKind { drop, shift, overwrite, nan, stall };

constexpr std::array<std::string_view, 5> fault_names = {"drop", "shift", "overwrite", "nan",
                                                         "stall"};

struct Fault {
  FaultKind kind;
  const Stage* stage;
  Transfer transfer;  // the one that it strikes; `overwrite` strikes the whole stage
};

// The first place that the plan offers, whatever the number of processes.
std::optional<Fault> place_fault(const Plan& plan, FaultKind kind);

// What a dropped or shifted transfer turns into. The others stay as they are.
std::vector<Transfer> spoiled(const Fault& fault, const Transfer& transfer);

}  // namespace distop
