#pragma once

#include <string>

#include "check/subject/block_map.hpp"

// Names the likely cause of a wrong result, where its pattern is clear. Empty where it is not.
namespace distop {

std::string diagnose(const Plan& plan, const BlockMap& map, const BlockList& blocks,
                     const reference::Estimate& want);

// For blocks whose shapes are not the layout's.
std::string diagnose_shapes(const Layout& layout, const BlockList& blocks);

}  // namespace distop
