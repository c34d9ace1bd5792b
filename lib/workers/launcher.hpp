#pragma once

#include <sys/types.h>

#include "workers/channel.hpp"

namespace distop {

struct PythonOptions {
  std::string python;  // empty for the active environment's
  int threads = 1;     // of each worker
  Index devices = 1;   // that JAX gets on the host
  bool cuda = false;
  Words preload = {};  // modules that are imported once for all forked workers
};

// Imports from a cold network drive take this long.
constexpr double seconds_to_start = 300;

// The Python process that starts all workers. It ends them when this object or this process ends,
// however that happens.
class Launcher {
 public:
  explicit Launcher(const PythonOptions& options);
  ~Launcher();
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;

  const std::string& python() const { return python_; }
  // See apps/python/distop/_launcher.py.
  Json ask(const Json& request);
  // Ends all workers, so that every request fails at once. Any thread may call it.
  void interrupt() const;
  // What it and mpirun have printed, as indented lines that may follow a message.
  std::string take_output();

 private:
  std::string python_;
  pid_t pid_ = -1;
  std::optional<Channel> requests_;
  std::optional<Channel> output_;
};

// Each on a line of its own, to follow a message.
std::string indented(const Words& lines);

}  // namespace distop
