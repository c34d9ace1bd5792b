#include "workers/pool.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>

namespace distop {
namespace {

// Once a rank has failed, the others may wait for it for ever. They get this long to fail too.
constexpr double seconds_of_grace = 0.25;
constexpr double seconds_between_looks = 0.25;
constexpr double seconds_to_tell_where = 2;
constexpr double seconds_to_import = 10;
constexpr std::string_view computing = " (computing)";

// Returns the name that the kernel gives it, which is no file and so cannot be left behind.
std::string listen_on(const Descriptor& listener) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address - 1;
  if (bind(listener.number(), generic, sizeof address.sun_family) != 0 ||
      listen(listener.number(), SOMAXCONN) != 0 ||
      getsockname(listener.number(), generic, &length) != 0)
    fail(Code::runtime, "", "cannot listen on a local socket.");
  return &address.sun_path[1];
}

// Any user of the machine can connect to such a name.
bool is_own_user(const Descriptor& connection) {
  ucred peer{};
  socklen_t length = sizeof peer;
  return getsockopt(connection.number(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
         peer.uid == geteuid();
}

void read_reply(Packet reply, Answer& answer) {
  answer = {.state = Answer::replied, .reply = {}, .lines = {}, .place = ""};
  if (reply.head.contains("raised")) {
    answer.state = reply.head["refused"] ? Answer::refused : Answer::raised;
    answer.lines = reply.head["raised"]["lines"].get<Words>();
  }
  answer.reply = std::move(reply);
}

std::string end_text(int status) {
  if (status >= 0) return fmt::format("The process exited with status {}.", status);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc's has a buffer for each thread
  return fmt::format("The process crashed with signal {} ({}).", -status, strsignal(-status));
}

bool is_waiting(const Answer& answer) { return answer.state == Answer::waiting; }
bool has_refused(const Answer& answer) { return answer.state == Answer::refused; }

// They wait for a rank that has left the function.
bool wait_in_vain(const std::vector<Answer>& answers) {
  const auto may_go_on = [](const Answer& answer) {
    return is_waiting(answer) && !answer.is_stuck;
  };
  return std::ranges::any_of(answers, has_refused) && std::ranges::none_of(answers, may_go_on);
}

}  // namespace

bool is_computing_at(const std::string& place) { return place.ends_with(computing); }

bool Patience::knows(const Words& places) const {
  const auto is_known = [&](const std::string& place) {
    return std::ranges::count(known_places, place) > 0;
  };
  return std::ranges::all_of(places, is_known);
}

WorkerPool::WorkerPool(Launcher& launcher, const PoolKind& kind, Index number)
    : launcher_(launcher), number_(number), workers_(kind.size) {
  const Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  launcher.ask({{"do", "start"},
                {"pool", number},
                {"address", listen_on(listener)},
                {"size", kind.size},
                {"mpi", kind.mpi},
                {"preload", kind.preload}});
  try {
    connect(listener);
  } catch (const Error&) {
    end();
    throw;
  }
}

WorkerPool::~WorkerPool() { end(); }

void WorkerPool::connect(const Descriptor& listener) {
  const Clock::time_point deadline = in_seconds(seconds_to_start);
  for (Index missing = 3 * size(); missing > 0;) {
    pollfd polled{listener.number(), POLLIN, 0};
    if (poll(&polled, 1, 100) <= 0) {
      if (Clock::now() < deadline &&
          !launcher_.ask({{"do", "poll"}, {"pool", number_}})["has_ended"])
        continue;
      fail(Code::runtime, "", "the workers did not start.{}", launcher_.take_output());
    }
    Descriptor connection(accept4(listener.number(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!is_own_user(connection)) continue;
    Channel channel(std::move(connection));
    std::optional<Packet> hello;
    while (!hello && !channel.is_closed() && Clock::now() < deadline) {
      Channel::advance({&channel}, deadline);
      hello = channel.receive();
    }
    if (!hello) continue;
    Worker& worker = workers_.at(hello->head["rank"].get<std::size_t>());
    const std::string purpose = hello->head["purpose"];
    std::optional<Channel>* slot = &worker.requests;
    if (purpose == "stack") slot = &worker.stack;
    if (purpose == "output") slot = &worker.output;
    if (slot->has_value()) {
      fail(Code::bad_value, "",
           "two processes are both rank {}: mpirun and mpi4py must belong to the same MPI.",
           to_text(hello->head["rank"]));
    }
    if (purpose == "output") channel.carry_text();
    *slot = std::move(channel);
    --missing;
  }
}

bool WorkerPool::collect(std::vector<Answer>& answers, Clock::time_point deadline) {
  std::vector<Channel*> channels;
  for (Worker& worker : workers_)
    channels.insert(channels.end(), {&*worker.requests, &*worker.output});
  bool has_failed = false;
  for (;;) {
    for (Index n = 0; n < size(); ++n) {
      if (!is_waiting(answers[n])) continue;
      if (std::optional<Packet> reply = workers_[n].requests->receive()) {
        read_reply(std::move(*reply), answers[n]);
      } else if (workers_[n].requests->is_closed()) {
        answers[n] = {.state = Answer::ended, .reply = {}, .lines = {}, .place = ""};
      }
      if (answers[n].state != Answer::raised && answers[n].state != Answer::ended) continue;
      has_failed = true;
      deadline = std::min(deadline, in_seconds(seconds_of_grace));
    }
    // The others may wait for it, or only be slower to refuse. That takes a look.
    if (std::ranges::any_of(answers, has_refused))
      deadline = std::min(deadline, in_seconds(seconds_between_looks));
    if (std::ranges::none_of(answers, is_waiting) || Clock::now() >= deadline) return has_failed;
    Channel::advance(channels, deadline);
  }
}

bool WorkerPool::ask_where(std::vector<Answer>& answers) {
  for (Index n = 0; n < size(); ++n) {
    if (is_waiting(answers[n])) workers_[n].stack->send({Json::object()});
  }
  const Clock::time_point deadline = in_seconds(seconds_to_tell_where);
  bool has_imported = false;
  for (Index n = 0; n < size(); ++n) {
    if (!is_waiting(answers[n])) continue;
    Channel& stack = *workers_[n].stack;
    std::optional<Packet> reply;
    do {
      Channel::advance({&stack}, deadline);
      reply = stack.receive();
    } while (!reply && !stack.is_closed() && Clock::now() < deadline);
    answers[n].place = reply ? reply->head["place"].get<std::string>() : "native code";
    answers[n].lines = reply ? reply->head["lines"].get<Words>()
                             : Words{"It is in native code that holds Python's lock."};
    if (reply && reply->head["is_busy"]) answers[n].place += computing;
    answers[n].is_stuck = reply && reply->head["is_stuck"];
    has_imported |= reply && reply->head["has_imported"];
  }
  return has_imported;
}

std::vector<Answer> WorkerPool::ask(const std::vector<Packet>& requests, const Patience& patience) {
  for (Index n = 0; n < size(); ++n) workers_[n].requests->send(requests[n]);
  std::vector<Answer> answers(size());
  Clock::time_point deadline = in_seconds(patience.seconds);
  const Clock::time_point last_deadline = in_seconds(patience.seconds + seconds_to_import);
  const auto is_known = [&](const Answer& answer) {
    return !is_waiting(answer) || patience.knows({answer.place});
  };
  const auto has_settled = [&](Clock::time_point until) {
    return collect(answers, until) || std::ranges::none_of(answers, is_waiting);
  };
  const bool glances = !patience.known_places.empty();
  while (!has_settled(glances ? std::min(deadline, in_seconds(patience.glance)) : deadline)) {
    // Only a second look tells those that compute from those that wait.
    bool has_imported = ask_where(answers);
    if (has_settled(in_seconds(seconds_between_looks))) break;
    has_imported |= ask_where(answers);
    // A library may import more of itself at its first call, which takes seconds.
    if (has_imported) {
      deadline = std::min(in_seconds(patience.seconds), last_deadline);
      if (Clock::now() < deadline) continue;
    }
    if (Clock::now() >= deadline || std::ranges::all_of(answers, is_known) || wait_in_vain(answers))
      break;
  }
  const auto has_gone = [](const Answer& answer) { return answer.state == Answer::ended; };
  if (std::ranges::none_of(answers, is_waiting) && std::ranges::none_of(answers, has_gone))
    return answers;
  const Json statuses = stop();
  for (Index n = 0; n < size(); ++n) {
    if (!has_gone(answers[n])) continue;
    // mpirun keeps its ranks' statuses to itself.
    answers[n].lines = {std::ssize(statuses) == size() ? end_text(statuses[n])
                                                       : "The process ended."};
  }
  return answers;
}

Words WorkerPool::take_output(Index worker) {
  Words lines = workers_[worker].output->take_lines();
  // At a crash Python prints the stack, innermost first, and then all its native modules.
  const auto crash = std::ranges::find(lines, "Stack (most recent call first):");
  const auto is_own_frame = [](const std::string& line) {
    return line.find("/distop/_") != std::string::npos;
  };
  lines.erase(std::find_if(crash, lines.end(), is_own_frame), lines.end());
  return lines;
}

Json WorkerPool::stop() {
  has_ended_ = true;
  return launcher_.ask({{"do", "stop"}, {"pool", number_}})["statuses"];
}

void WorkerPool::end() {
  try {
    if (!has_ended_) stop();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The launcher has gone, and its workers with it.
  }
}

}  // namespace distop
