#pragma once

#include "session/outcome.hpp"
#include "session/run.hpp"

namespace distop {

// Makes the folder, and removes the arrays of an earlier dump. `results/` stays as it is.
// It fails, with nothing written, where the dump would replace a file of the user's.
void begin_dump(const std::string& folder, const Plan& plan);
void dump_tensor(const std::string& folder, const Snapshot& snapshot);
void dump_report(const Outcome& outcome);

// Whether the file is a dump's case.json, or lies among the results beside one.
bool belongs_to_dump(const std::string& file);

// The cases that were dumped under `dumps`, as scenario documents.
std::vector<Document> dumped_cases(const std::string& dumps);

}  // namespace distop
