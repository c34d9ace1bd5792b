#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "comm/crash.hpp"
#include "comm/world.hpp"
#include "core/turns.hpp"
#include "kernels/backend.hpp"

namespace distop {

// Ends a run that hangs, crashes or is told to stop, after the root has saved what it has. The
// other processes tell the root of their own end, and what they are waiting for when it asks.
class Watchdog {
 public:
  // Called on the root, on the watchdog's thread. The process exits with status 3 afterwards.
  using Stop = std::function<void(const Error& reason)>;

  // The root also calls `tick` many times a second. `backend` may be null.
  Watchdog(World& world, Backend* backend, double limit_seconds, Stop stop,
           std::function<void()> tick);
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  // Gives the next case its time. A case that has a limit of its own says so in its message.
  void restart(double limit_seconds, bool is_cases_own = false);

 private:
  void watch(Backend* backend);
  [[noreturn]] void report(const std::string& ending);
  [[noreturn]] void end(const Error& reason);

  World* world_;
  std::chrono::duration<double> limit_;
  bool is_cases_own_ = false;
  Stop stop_;
  std::function<void()> tick_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool finished_ = false;
  const std::atomic<bool>* waits_for_turn_ = &waits_for_turn();
  Witness witness_;
  std::thread thread_;
};

}  // namespace distop
