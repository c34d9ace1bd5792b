#include "comm/crash.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <pthread.h>
#include <stdio_ext.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>

namespace distop {
namespace {

// Those after which the thread cannot go on, and those that are only a request.
constexpr std::array fault_signals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
constexpr std::array stop_signals = {SIGINT,  SIGTERM, SIGHUP,   SIGQUIT, SIGUSR1,
                                     SIGUSR2, SIGALRM, SIGXCPU,  SIGPROF, SIGVTALRM,
                                     SIGIO,   SIGPWR,  SIGSTKFLT};

struct Ending {
  enum Kind { crash, stop, exit, thread_exit };

  Kind kind;
  int number;              // a signal's, or the exit status
  const Witness* witness;  // of the thread, if it has one
};

// A signal handler reaches it, so it is global and takes no lock.
struct Scene {
  std::atomic<pid_t> guarded = 0;  // a forked child is not
  std::atomic<int> witnesses = 0;
  std::atomic<bool> is_claimed = false;
  std::atomic<bool> is_known = false;
  Ending first{};
  std::array<const char*, NSIG> signal_names{};
};

// NOLINTBEGIN(*-avoid-non-const-global-variables)
constinit Scene scene;
constinit thread_local const Witness* own_witness = nullptr;
// NOLINTEND(*-avoid-non-const-global-variables)

// It allocates nothing, since the heap may be what broke.
using Line = fmt::basic_memory_buffer<char, 256>;

void describe(const Ending& ending, Line& line) {
  if (ending.kind == Ending::thread_exit)
    return line.append(std::string_view("was ended by a call of pthread_exit()"));
  if (ending.kind == Ending::exit) {
    fmt::format_to(fmt::appender(line), "was ended by a call of exit({})", ending.number);
    return;
  }
  fmt::format_to(fmt::appender(line), "{} signal {} ({})",
                 ending.kind == Ending::crash ? "crashed with" : "was stopped by", ending.number,
                 scene.signal_names[ending.number]);
}

void note(const Ending& ending) {
  if (scene.is_claimed.exchange(true)) return;
  scene.first = ending;
  scene.is_known = true;
}

[[noreturn]] void leave_now(int status) {
  for (;;) syscall(SYS_exit_group, status);
}

[[noreturn]] void stand_still(const Ending& ending) {
  // A bad pointer in printf() leaves this thread with the stream's lock.
  __fsetlocking(stdout, FSETLOCKING_BYCALLER);
  __fsetlocking(stderr, FSETLOCKING_BYCALLER);
  note(ending);
  // The witness may hang on another lock.
  constexpr int most_seconds = 15;
  constexpr timespec second{.tv_sec = 1, .tv_nsec = 0};
  for (int i = 0; i < most_seconds && scene.witnesses > 0; ++i) nanosleep(&second, nullptr);
  Line line;
  line.append(std::string_view("distop: the process "));
  describe(ending, line);
  line.append(std::string_view(".\n"));
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
  leave_now(3);
}

bool is_guarded() { return scene.guarded == getpid(); }

void catch_exit(int status) {
  if (is_guarded()) stand_still({Ending::exit, status, own_witness});
}

extern "C" void catch_signal(int number, siginfo_t* info, void* /*context*/) {
  const bool is_sent = info->si_code <= 0;
  const bool is_own =
      is_sent ? info->si_pid == getpid() : std::ranges::count(fault_signals, number) > 0;
  if (is_guarded() && is_own) stand_still({Ending::crash, number, own_witness});
  // One from outside may strike a thread that holds a lock, so that thread goes on.
  if (is_guarded() && scene.witnesses > 0) return note({Ending::stop, number, nullptr});
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void handle(int number) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  scene.signal_names[number] = number < SIGRTMIN ? strsignal(number) : "Real-time signal";
  struct sigaction action {};
  action.sa_sigaction = catch_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  sigaction(number, &action, nullptr);
}

// nohup ignores one, and a profiler has its own use for another.
void handle_unless_taken(int number) {
  struct sigaction before {};
  sigaction(number, nullptr, &before);
  if (before.sa_handler == SIG_DFL || number == SIGINT || number == SIGTERM) handle(number);
}

template <typename Function>
Function* next_definition(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

[[noreturn]] void exit_through(const char* function, int status) {
  catch_exit(status);
  next_definition<void(int)>(function)(status);
  leave_now(status);
}

}  // namespace

CrashGuard::CrashGuard() {
  for (const int number : fault_signals) handle(number);
  for (const int number : stop_signals) handle_unless_taken(number);
  for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) handle_unless_taken(number);
  // For the C library's own calls, as in errx(), which pass the functions below by.
  on_exit([](int status, void*) { catch_exit(status); }, nullptr);
  scene.guarded = getpid();
}

CrashGuard::~CrashGuard() {
  halt_if_crashed();
  allow_exit();
}

void halt_if_crashed() {
  if (scene.is_known && scene.first.kind != Ending::stop && scene.first.witness == nullptr)
    stand_still(scene.first);
}

void allow_exit() { scene.guarded = 0; }

Witness::Witness() {
  own_witness = this;
  ++scene.witnesses;
}

Witness::~Witness() {
  --scene.witnesses;
  own_witness = nullptr;
}

std::optional<std::string> Witness::ending() const {
  if (!scene.is_known || (scene.first.witness != nullptr && scene.first.witness != this))
    return std::nullopt;
  Line line;
  describe(scene.first, line);
  return fmt::to_string(line);
}

}  // namespace distop

// These take the place of the C library's, for all code in the process. A handler would not do:
// _exit() calls none, and exit() first destroys objects that other threads still use.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

[[gnu::visibility("default")]] void exit(int status) noexcept {
  distop::exit_through("exit", status);
}
[[gnu::visibility("default")]] void quick_exit(int status) noexcept {
  distop::exit_through("quick_exit", status);
}

[[gnu::visibility("default")]] void _exit(int status) {
  distop::catch_exit(status);
  distop::leave_now(status);
}
[[gnu::visibility("default")]] void _Exit(int status) noexcept { _exit(status); }

[[gnu::visibility("default")]] void pthread_exit(void* result) {
  using namespace distop;
  if (is_guarded() && own_witness != nullptr) stand_still({Ending::thread_exit, 0, own_witness});
  next_definition<void(void*)>("pthread_exit")(result);
  std::abort();
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
