#include "workers/launcher.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <map>

#include "comm/launcher.hpp"
#include "core/environment.hpp"
#include "core/files.hpp"

namespace distop {
namespace {

// A wheel's command names its own Python, whose environment need not be activated.
std::string active_python() {
  if (const std::string home = environment("VIRTUAL_ENV"); !home.empty())
    return home + "/bin/python";
  const std::string own = environment("DISTOP_OWN_PYTHON");
  return own.empty() ? "python3" : own;
}

Words environment_of_workers(const PythonOptions& options) {
  std::map<std::string, std::string> own{{"PYTHONIOENCODING", "utf-8:backslashreplace"}};
  for (const char* name : {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"})
    own[name] = std::to_string(options.threads);
  own["XLA_FLAGS"] = fmt::format("{} --xla_force_host_platform_device_count={}",
                                 environment("XLA_FLAGS"), options.devices);
  own["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false";
  if (!options.cuda) own["JAX_PLATFORMS"] = "cpu";
  Words all;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!own.contains(split(*entry, '=')[0])) all.emplace_back(*entry);
  }
  for (const auto& [name, value] : own) all.push_back(fmt::format("{}={}", name, value));
  return all;
}

std::vector<char*> pointers_to(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace

std::string indented(const Words& lines) {
  return lines.empty() ? "" : "\n  " + join(lines, "\n  ");
}

Launcher::Launcher(const PythonOptions& options)
    : python_(options.python.empty() ? active_python() : options.python) {
  const std::string script = installed_path("share/distop/python/distop/_boot.py");
  if (!std::filesystem::exists(script))
    fail(Code::runtime, "", "this installation lacks its Python package ({}).", script);
  Words command{python_, "-u", script, "launcher"};
  Words variables = environment_of_workers(options);
  const std::vector<char*> arguments = pointers_to(command);
  const std::vector<char*> environment = pointers_to(variables);
  auto [requests, their_requests] = socket_pair();
  auto [output, their_output] = socket_pair();
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) fail(Code::runtime, "", "cannot start another process.");
  if (pid_ == 0) {
    setsid();  // so that it lives to clean up when a signal ends this process's whole group
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(their_requests.number(), STDIN_FILENO);
    dup2(their_output.number(), STDOUT_FILENO);
    dup2(their_output.number(), STDERR_FILENO);
    if (getppid() == parent) execvpe(arguments[0], arguments.data(), environment.data());
    _exit(127);
  }
  requests_.emplace(std::move(requests));
  output_.emplace(std::move(output)).carry_text();
}

Launcher::~Launcher() {
  interrupt();
  waitpid(pid_, nullptr, 0);
}

void Launcher::interrupt() const { kill(pid_, SIGTERM); }

Json Launcher::ask(const Json& request) {
  requests_->send({request});
  const Clock::time_point deadline = in_seconds(seconds_to_start);
  std::optional<Packet> reply;
  while (!reply && !requests_->is_closed() && Clock::now() < deadline) {
    Channel::advance({&*requests_, &*output_}, deadline);
    reply = requests_->receive();
  }
  if (!reply) {
    fail(Code::bad_value, "",
         "cannot run {}. distop test needs Python 3.10 or later with NumPy; --python names one.{}",
         python_, take_output());
  }
  if (reply->head.contains("error"))
    fail(Code::bad_value, "", "cannot start the ranks: {}",
         reply->head["error"].get<std::string>());
  return reply->head;
}

std::string Launcher::take_output() { return indented(output_->take_lines()); }

}  // namespace distop
