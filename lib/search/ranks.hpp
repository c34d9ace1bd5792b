#pragma once

#include "check/check.hpp"
#include "runtime/host_access.hpp"
#include "search/messages.hpp"
#include "workers/workers.hpp"

namespace distop {

// An output or a gradient, as the ranks hold it.
struct RankResult {
  std::vector<Returned> blocks;  // by rank
  Json layout;                   // these two if the framework tells them
  std::optional<Dims> shape;
};

// Thrown when a pass does not return its results.
struct RanksFailure {
  Check check;              // of kind hang or raised, or shape for a wrong number of results
  std::string error;        // the type of the exception, or how a process ended
  Words places;             // where ranks wait
  bool is_refusal = false;  // every rank has raised one of `refuses`
};

// The processes that run a user's function for one case.
class Ranks {
 public:
  Ranks(Workers& workers, const Declaration& declaration, Json case_json, Patience patience);

  // `blocks` has the plan's inputs, or its incoming gradients.
  std::vector<RankResult> run(Direction direction, const Plan& plan, const HostBlocks& blocks);
  // What they have printed during this case, under a heading for each rank.
  Words take_output();
  // The longest that a pass has taken.
  double seconds() const { return seconds_; }

 private:
  std::vector<Index> ranks_of(Index worker) const;
  Packet request_for(Index worker, Direction direction, const Plan& plan,
                     const HostBlocks& blocks) const;

  Json case_;
  Patience patience_;
  Index size_;
  WorkerPool& pool_;
  double seconds_ = 0;
};

PoolKind pool_kind(const Declaration& declaration, Index ranks);

// Such as "rank 1" or "ranks 0, 2".
std::string ranks_text(const std::vector<Index>& ranks);

}  // namespace distop
