#pragma once

#include <map>
#include <memory>

#include "workers/pool.hpp"

namespace distop {

// All Python processes of a run. A pool is started when it is first needed, and lasts until it
// fails.
class Workers {
 public:
  // `timeout` is in seconds, for one call of a user's function.
  Workers(const PythonOptions& options, double timeout)
      : launcher_(options), preload_(options.preload), timeout_(timeout) {}

  const std::string& python() const { return launcher_.python(); }
  // For what a user's file does besides, such as its imports.
  double seconds_to_load() const { return timeout_ + 30; }
  // Fails if Python cannot run a worker at all.
  void start() { running(reference_, {}); }

  void interrupt() const { launcher_.interrupt(); }

  // Ends them all if the file lies in another folder than the last, since its neighbours may have
  // the names of modules that they have imported.
  void turn_to(const std::string& file);
  WorkerPool& ranks(const PoolKind& kind);
  void end_ranks(const PoolKind& kind) { pools_.erase(kind); }
  // Asks the one that reads declarations and runs references. It fails, naming `what`, unless that
  // replies or raises.
  Answer ask_reference(const Packet& request, double seconds, std::string_view what);
  // The same, and it fails if that raises.
  Packet call_reference(const Packet& request, double seconds, std::string_view what);

 private:
  WorkerPool& running(std::unique_ptr<WorkerPool>& pool, PoolKind kind);

  Launcher launcher_;
  Words preload_;
  double timeout_;
  Index started_ = 0;
  std::string folder_;
  std::unique_ptr<WorkerPool> reference_;
  std::map<PoolKind, std::unique_ptr<WorkerPool>> pools_;
};

}  // namespace distop
