#include "comm/watchdog.hpp"

#include <atomic>
#include <cmath>
#include <csignal>

#include "core/text.hpp"

namespace distop {
namespace {

std::atomic<int> caught_signal{0};  // NOLINT(*-avoid-non-const-global-variables)

extern "C" void note_signal(int number) { caught_signal = number; }

void handle_stop_signals(void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before {};
    sigaction(number, &action, &before);
    if (number == SIGHUP && before.sa_handler == SIG_IGN)
      sigaction(number, &before, nullptr);  // nohup
  }
}

}  // namespace

// The other processes outlast a signal too: mpirun kills all that are left as soon as one ends.
Watchdog::Watchdog(World& world, Backend* backend, double limit_seconds, Stop stop,
                   std::function<void()> tick)
    : world_(&world),
      limit_(limit_seconds),
      stop_(std::move(stop)),
      tick_(std::move(tick)),
      thread_([this, backend] { watch(backend); }) {
  handle_stop_signals(note_signal);
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard held(mutex_);
    finished_ = true;
  }
  wake_.notify_one();
  thread_.join();
  handle_stop_signals(SIG_DFL);
}

void Watchdog::restart() {
  const std::lock_guard held(mutex_);
  start_ = std::chrono::steady_clock::now();
}

void Watchdog::lift_limit() {
  const std::lock_guard held(mutex_);
  limit_ = std::chrono::duration<double>(HUGE_VAL);
}

void Watchdog::watch(Backend* backend) {
  // Any call of MPI moves all pending messages, also those in device memory.
  if (backend != nullptr && world_->takes_device_memory()) backend->attach_thread();
  const auto period = std::chrono::milliseconds(world_->is_root() ? 20 : 100);
  std::unique_lock held(mutex_);
  while (!wake_.wait_for(held, period, [&] { return finished_; })) {
    if (!world_->is_root()) {
      if (caught_signal != 0) {
        std::this_thread::sleep_for(std::chrono::seconds(1));
        std::_Exit(3);
      }
      world_->answer_if_asked();
    } else if (caught_signal != 0) {
      end({Code::runtime, "",
           fmt::format("the run was stopped by signal {}.", caught_signal.load())});
    } else if (std::chrono::steady_clock::now() - start_ > limit_) {
      Words activities = world_->ask_activities();
      activities.resize(std::min<std::size_t>(activities.size(), 64));
      end({Code::timeout, "",
           fmt::format("timed out after {:g} s: {}. Raise --timeout if the case is only slow.",
                       limit_.count(), join(activities, "; "))});
    } else {
      tick_();
    }
  }
}

void Watchdog::end(const Error& reason) {
  stop_(reason);
  world_->abort(3);
}

}  // namespace distop
