#pragma once

#include "report/case_json.hpp"
#include "session/run.hpp"

// A case for people to read. The text is printable, and holds no escape code.
namespace distop {

// What follows the status and the name on a case's line.
std::string summary_text(const Outcome& outcome);
// What went wrong in the checks and in `expect`, one thing a line.
Words failure_lines(const Outcome& outcome);
Words inconclusive_lines(const Outcome& outcome);
std::string timing_text(const Plan& plan, const Timing& timing);
std::string plan_text(const Plan& plan, const Detail& detail);
// A picture of the blocks and halos, where one or two dimensions are cut into a few parts.
std::string diagram_text(const Tensor& tensor);
std::string blocks_text(const Snapshot& snapshot, std::optional<Index> only_rank);

}  // namespace distop
