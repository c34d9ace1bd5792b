#pragma once

#include "check/run.hpp"
#include "report/outcome.hpp"

namespace distop {

// A case's folder: directly under `dumps` whatever the name holds, and no other name's.
std::string dump_folder(const std::string& dumps, const std::string& case_name);

// The same for reading: `dumps` may also be one case's folder, or hold it under another name.
std::string results_folder(const std::string& dumps, const Entry& entry);

// Makes the folder, and removes the arrays of an earlier dump. `results/` stays as it is.
void begin_dump(const std::string& folder);
void dump_tensor(const std::string& folder, const Snapshot& snapshot, DType dtype);
void dump_report(const Outcome& outcome);

// The cases that were dumped under `dumps`, as scenario documents.
std::vector<Document> dumped_cases(const std::string& dumps);

}  // namespace distop
