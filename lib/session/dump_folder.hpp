#pragma once

#include "scenario/catalogue.hpp"

namespace distop {

// A case's folder: directly under `dumps` whatever the name holds, and no other name's.
std::string dump_folder(const std::string& dumps, const std::string& case_name);

// The same for reading: `dumps` may also be one case's folder, or hold it under another name.
std::string results_folder(const std::string& dumps, const Entry& entry);

}  // namespace distop
