#include "comm/waiter.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <thread>

namespace distop {

Waiter::System Waiter::real_system() {
  const auto sleep = [](Time time) {
    // By default Linux may add 50 us to a sleep.
    [[maybe_unused]] static thread_local const int is_set = prctl(PR_SET_TIMERSLACK, 1000);
    std::this_thread::sleep_for(time);
  };
  return {.now = [] { return std::chrono::steady_clock::now().time_since_epoch(); },
          .yield = std::this_thread::yield,
          .sleep = sleep};
}

void Waiter::pause(Time start, bool patient) {
  using std::chrono::microseconds;
  constexpr microseconds spin_before_yielding(20);
  // Most waits are shorter, and a process that sleeps in them misses the time that its peer runs.
  constexpr microseconds spin_before_sleeping(500);
  constexpr microseconds patience(2000);
  constexpr microseconds slow_yield(1000);
  const Time now = system_.now();
  const Time waited = now - start;
  const bool is_crowded = now < crowded_until_;
  if (!shares_core_ && waited < (is_crowded ? spin_before_sleeping : spin_before_yielding)) return;
  if (is_crowded || (patient && waited > patience))
    return system_.sleep(std::clamp<Time>(waited / 8, microseconds(40), microseconds(200)));

  system_.yield();
  ++yields_;
  const Time away = system_.now() - now;
  if (away < slow_yield) return;
  // One slow yield among many is a peer with a long task. Trying again later costs 2% of the time.
  constexpr long few_yields = 32;
  if (last_slow_yield_ && yields_ - *last_slow_yield_ <= few_yields)
    crowded_until_ = now + std::min<Time>(50 * away, std::chrono::seconds(1));
  last_slow_yield_ = yields_;
}

}  // namespace distop
