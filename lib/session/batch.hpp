#pragma once

#include "comm/watchdog.hpp"
#include "session/outcome.hpp"
#include "session/run.hpp"

namespace distop {

struct BatchOptions {
  RunOptions run;
  std::uint64_t seed = 0;  // of a case that has none
  double timeout = 600;    // in seconds, for each case that states none
  std::string against;     // if set, the dump whose results are judged in place of a run
};

// Takes cases one by one from their JSON to their outcome, each within its time. All processes make
// the same calls.
class Batch {
 public:
  using Observe = std::function<void(Outcome&, const Snapshot&)>;

  // With no `backend`, cases are only planned. `stop` and `tick` are the Watchdog's.
  Batch(BatchOptions options, World& world, Backend* backend, Watchdog::Stop stop,
        std::function<void()> tick);

  // The verdict is the root's alone. `observe` may be empty; see RunOptions.
  Outcome attempt(Entry entry, const Observe& observe);
  // Gives the work after the last case its own time, or all that other teams take.
  void finish(bool waits_for_others);
  // Why a process's GPU has failed for good, if one has. No further case can run then.
  const std::string& lost_device() const { return loss_; }

 private:
  void apply_marks(Outcome& outcome);
  void plan_and_judge(Outcome& outcome, const Observe& observe);
  void judge(Outcome& outcome, const Observe& observe);
  void look_for_lost_device();

  BatchOptions options_;
  World& world_;
  Backend* backend_;
  std::string loss_;
  Watchdog watchdog_;
};

}  // namespace distop
