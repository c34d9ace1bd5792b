#pragma once

#include "plan/cost_model.hpp"
#include "session/outcome.hpp"

namespace distop {

// How much of a case's report to make.
struct Detail {
  bool blocks = true;
  std::optional<Index> only_rank;
  std::vector<Index> also_ranks;  // listed even above the limit
  Index most_ranks = 4096;
  Index most_pieces = 1 << 22;  // of a tensor; beyond that, their patterns are listed
  bool planning = false;        // adds the stages, the load and the warnings
  bool pictures = false;        // adds what only the HTML page draws
  std::string step;             // of a chain, to be shown in full: its number, its name, or "all"
  Rates rates;
};

Json case_json(const Outcome& outcome, const Detail& detail);

}  // namespace distop
