#include "core/turns.hpp"

namespace distop {
namespace {

std::atomic<bool>& own_waiting_flag() {
  static thread_local std::atomic<bool> is_waiting = false;
  return is_waiting;
}

}  // namespace

std::unique_lock<std::mutex> take_turn() {
  static std::mutex one_at_a_time;
  own_waiting_flag() = true;
  std::unique_lock held(one_at_a_time);
  own_waiting_flag() = false;
  return held;
}

const std::atomic<bool>& waits_for_turn() { return own_waiting_flag(); }

}  // namespace distop
