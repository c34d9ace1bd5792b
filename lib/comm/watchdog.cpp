#include "comm/watchdog.hpp"

#include "comm/log.hpp"
#include "core/text.hpp"

namespace distop {

Watchdog::Watchdog(World& world, Backend* backend, double limit_seconds, Stop stop,
                   std::function<void()> tick)
    : world_(&world),
      limit_(limit_seconds),
      stop_(std::move(stop)),
      tick_(std::move(tick)),
      thread_([this, backend] { watch(backend); }) {}

Watchdog::~Watchdog() {
  {
    const std::lock_guard held(mutex_);
    finished_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Watchdog::restart(double limit_seconds, bool is_cases_own) {
  const std::lock_guard held(mutex_);
  start_ = std::chrono::steady_clock::now();
  limit_ = std::chrono::duration<double>(limit_seconds);
  is_cases_own_ = is_cases_own;
}

void Watchdog::watch(Backend* backend) {
  // Any call of MPI moves all pending messages, also those in device memory.
  if (backend != nullptr && world_->takes_device_memory()) backend->attach_thread();
  const auto period = std::chrono::milliseconds(world_->is_root() ? 20 : 100);
  std::unique_lock held(mutex_);
  while (!wake_.wait_for(held, period, [&] { return finished_; })) {
    if (const std::optional<std::string> ending = witness_.ending()) report(*ending);
    if (!world_->is_root()) {
      world_->answer_if_asked();
    } else if (const std::optional<std::string> words = world_->take_last_words()) {
      end({Code::runtime, "", *words});
    } else if (std::chrono::steady_clock::now() - start_ > limit_ && !*waits_for_turn_) {
      Words activities = world_->ask_activities();
      activities.resize(std::min<std::size_t>(activities.size(), 64));
      end({Code::timeout, "",
           fmt::format("timed out after {:g} s: {}. Raise {} if the case is only slow.",
                       limit_.count(), join(activities, "; "),
                       is_cases_own_ ? "its \"timeout\"" : "--timeout")});
    } else {
      tick_();
    }
  }
}

// The others wait for the root to end them: mpirun kills all that are left as soon as one ends.
void Watchdog::report(const std::string& ending) {
  const std::string words = fmt::format("{} {}.", world_->name(), ending);
  if (world_->is_root()) end({Code::runtime, "", words});
  const bool is_heard = world_->send_last_words(words);
  std::this_thread::sleep_for(std::chrono::seconds(is_heard ? 12 : 1));
  log_warning(words);
  world_->abort(3);
}

void Watchdog::end(const Error& reason) {
  stop_(reason);
  world_->abort(3);
}

}  // namespace distop
