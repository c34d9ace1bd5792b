#pragma once

#include <set>

#include "workers/launcher.hpp"

namespace distop {

struct PoolKind {
  Index size = 1;
  bool mpi = false;    // mpirun starts it
  Words preload = {};  // modules that are imported once for all workers

  friend auto operator<=>(const PoolKind&, const PoolKind&) = default;
};

// What became of a request to one worker.
struct Answer {
  enum State { waiting, replied, raised, refused, ended };

  State state = waiting;
  Packet reply;
  Words lines;            // its traceback, how it ended, or where it waits
  std::string place;      // where it waits, as a key
  bool is_stuck = false;  // it waits in PyTorch, and uses no CPU
};

// Whether a worker in that place is at work.
bool is_computing_at(const std::string& place);

struct Patience {
  double seconds = 30;
  // Workers that all wait in these places after `glance` seconds are taken to hang at once.
  Words known_places = {};
  double glance = 0;

  bool knows(const Words& places) const;
};

// Python processes that answer requests side by side.
class WorkerPool {
 public:
  // `number` tells it from the launcher's other pools. It returns once all workers have connected.
  WorkerPool(Launcher& launcher, const PoolKind& kind, Index number);
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  Index size() const { return std::ssize(workers_); }
  // One request for each worker. The pool ends if any of them ends or does not answer.
  std::vector<Answer> ask(const std::vector<Packet>& requests, const Patience& patience);
  Words take_output(Index worker);
  void end();
  bool has_ended() const { return has_ended_; }
  // True the first time that it is called with a key.
  bool is_new(const std::string& key) { return known_.insert(key).second; }

 private:
  struct Worker {
    std::optional<Channel> requests;
    std::optional<Channel> stack;
    std::optional<Channel> output;
  };

  void connect(const Descriptor& listener);
  // Returns whether any has raised or ended.
  bool collect(std::vector<Answer>& answers, Clock::time_point deadline);
  // Returns whether any that is waiting has imported a module lately.
  bool ask_where(std::vector<Answer>& answers);
  Json stop();

  Launcher& launcher_;
  Index number_;
  std::vector<Worker> workers_;
  std::set<std::string> known_;
  bool has_ended_ = false;
};

}  // namespace distop
