#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "runtime/bound_move.hpp"

namespace distop {

// When one process ran one stage, in seconds on its steady clock.
struct StageTime {
  Direction direction;
  Index stage;
  int process;
  double start;
  double wait_start;  // a kernel waits for nothing, so both of these are its start
  double wait_stop;
  double stop;
};

double now_in_seconds();

// Runs a plan's stages on this process's ranks.
class Executor {
 public:
  // Allocates everything that the stages use, and does not communicate.
  Executor(const Plan& plan, Backend& backend, World& world, std::optional<Fault> fault = {});
  ~Executor() { world_->note_activity(nullptr); }
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  const Plan& plan() const { return *plan_; }
  Backend& backend() const { return *backend_; }
  World& world() const { return *world_; }
  const Storage& storage() const { return storage_; }

  // A kernel that fails stops the later kernels but not the messages, so no other process is left
  // waiting. throw_if_failed() tells. The backward pass uses up what the forward pass has saved for
  // it, so it cannot run twice in a row.
  void run(Direction direction, std::optional<Range> stages = {});
  void throw_if_failed() const { failure_.throw_if_failed(); }
  // Treats other work between two runs in the same way.
  template <typename Action>
  void attempt(Action action) {
    failure_.attempt(action);
  }
  // While it is set, each stage is synchronised and timed.
  void record_into(std::vector<StageTime>* times) { times_ = times; }

  // What really reached our ranks from other ranks, in all runs so far.
  Traffic arrived(Direction direction) const { return arrived_[static_cast<int>(direction)]; }

 private:
  using BoundStage = std::variant<BoundMove, std::vector<Blocks>>;

  BoundStage bind(const Stage& stage) const;
  void exchange(const BoundMove& move, StageTime& time);

  const Plan* plan_;
  Backend* backend_;
  World* world_;
  std::optional<Fault> fault_;
  std::unique_ptr<Transport> transport_;
  Storage storage_;
  std::array<std::vector<BoundStage>, 2> passes_;
  Buffer mailbox_;
  DeferredFailure failure_;
  std::vector<StageTime>* times_ = nullptr;
  std::array<Traffic, 2> arrived_;
};

}  // namespace distop
