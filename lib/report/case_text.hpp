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
std::string timing_text(const Plan& plan, const Costs& costs, const Timing& timing);

std::string plan_text(const Plan& plan, const Costs& costs, const Detail& detail);
// The step with that number or name, or with a result of that name.
std::optional<int> find_step(const Plan& plan, const std::string& word);
// A chain's inputs, and a row for each step. Without `costs` it has only their shapes and halos.
std::string chain_text(const Plan& plan, const Costs* costs);
// With the layout, in a few words: "[8, 721/4] x2" or "[8/dp, 64] sum over tp".
std::string shape_text(const Tensor& tensor);
// A picture of the blocks and halos, where one or two dimensions are cut into a few parts.
std::string diagram_text(const Tensor& tensor);
std::string blocks_text(const Snapshot& snapshot, std::optional<Index> only_rank);

}  // namespace distop
