#pragma once

#include <atomic>
#include <mutex>

// A plugin need not be safe for threads, so the threads of a process take turns at calling it.
namespace distop {

[[nodiscard]] std::unique_lock<std::mutex> take_turn();

// Of the calling thread, for its watchdog: a case that only waits for another is not the stuck one.
const std::atomic<bool>& waits_for_turn();

}  // namespace distop
