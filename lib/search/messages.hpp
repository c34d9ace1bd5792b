#pragma once

#include "search/options.hpp"
#include "search/trial_case.hpp"
#include "workers/channel.hpp"

// What the program and the workers tell each other of a case. apps/python/distop/_worker.py is the
// other end.
namespace distop {

// A tensor that a user's function has returned, or what came in its place.
struct Returned {
  Array values;
  std::string dtype;    // as the framework names it
  std::string instead;  // such as "None"
};

Returned read_returned(Packet& message, const Json& block);
// The one that holds all values of a framework's dtype. It fails if there is none.
DType dtype_for(const std::string& dtype, const std::string& tensor);

// Enough for a worker to find the subject.
Json subject_json(const Declaration& declaration);
// The plan need not have the outputs yet.
Json case_json(const Declaration& declaration, const SearchOptions& options, const TrialCase& trial,
               const Plan& plan);
// The same for the reference, which runs undivided.
Json undivided(Json case_json);
// By tensor and dimension, the ranges that a rank holds.
Json held_json(const Plan& plan, Index rank);

}  // namespace distop
