#pragma once

#include "comm/world.hpp"
#include "scenario/catalogue.hpp"
#include "settings.hpp"

namespace distop {

// The scenarios that the command line names. Only the root needs to see the files.
std::vector<Document> shared_documents(const Settings& settings, World& world);

}  // namespace distop
