#pragma once

#include <atomic>
#include <mutex>
#include <thread>

namespace distop {

// MPI is used by one thread at a time. The watchdog's thread borrows it between two polls.
class MpiLock {
 public:
  static MpiLock& of_process() {
    static MpiLock lock;
    return lock;
  }

  std::unique_lock<std::mutex> take() {
    while (is_wanted_.load(std::memory_order_relaxed)) std::this_thread::yield();
    return std::unique_lock(mutex_);
  }
  // Ahead of a thread that polls.
  std::unique_lock<std::mutex> borrow() {
    is_wanted_ = true;
    std::unique_lock held(mutex_);
    is_wanted_ = false;
    return held;
  }

 private:
  std::mutex mutex_;
  std::atomic<bool> is_wanted_{false};
};

}  // namespace distop
