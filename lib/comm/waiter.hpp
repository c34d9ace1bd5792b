#pragma once

#include <chrono>
#include <functional>
#include <optional>

namespace distop {

// How a process passes the time between two polls. Yielding is the quickest way to let a peer on
// the same core run, and costs nothing on a free one. But it hands any other busy program a whole
// time slice, where a sleeper gets the core back when it wakes. So it yields until that proves
// slow, and then sleeps instead for a while.
class Waiter {
 public:
  using Time = std::chrono::nanoseconds;

  // What it needs of the operating system.
  struct System {
    std::function<Time()> now;
    std::function<void()> yield;
    std::function<void(Time)> sleep;
  };
  static System real_system();

  // `shares_core`: with other processes of this run.
  explicit Waiter(bool shares_core = false, System system = real_system())
      : shares_core_(shares_core), system_(std::move(system)) {}

  // A patient wait soon sleeps in any case, for when the others may be busy for long.
  template <typename IsDone>
  void until(bool patient, IsDone is_done) {
    if (is_done()) return;
    const Time start = system_.now();
    while (!is_done()) pause(start, patient);
  }

 private:
  void pause(Time start, bool patient);

  bool shares_core_;
  System system_;
  Time crowded_until_{};
  long yields_ = 0;
  std::optional<long> last_slow_yield_;
};

}  // namespace distop
