#include "comm/world.hpp"

#include <mpi.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <random>
#include <thread>

#include "comm/launcher.hpp"
#include "comm/mpi_lock.hpp"
#include "comm/peer_memory.hpp"
#include "core/environment.hpp"
#include "core/text.hpp"

namespace distop {
namespace {

constexpr int data_tag = 0;
constexpr int question_tag = 1;
constexpr int answer_tag = 2;
// Within a node, Open MPI sends up to 4 KiB at once, and more only after a handshake. A few pieces
// below that size are quicker than one above it.
constexpr Index eager_piece = 3968;
constexpr Index longest_piece = Index{1} << 30;  // MPI counts in int

// By process, the ids of those on this node. Empty unless all of them can read each other's memory,
// which containers and ptrace rules may forbid.
std::vector<int> readable_peers(MPI_Comm node, int process, int processes) {
  struct Card {
    int process;
    int pid;
    Index token;  // an id alone may be another process's in another container
    Index* address;
  };
  Card own{process, getpid(), std::random_device()(), &own.token};
  int on_node = 0;
  MPI_Comm_size(node, &on_node);
  std::vector<Card> cards(on_node);
  MPI_Allgather(&own, sizeof(Card), MPI_BYTE, cards.data(), sizeof(Card), MPI_BYTE, node);
  std::vector<int> pids(processes);
  int readable = environment("DISTOP_STAGE_MESSAGES").empty() ? 1 : 0;
  for (const Card& card : cards) {
    Index token = -1;
    if (readable == 0 ||
        !read_peer_memory(card.pid, View::dense(card.address, DType::int64, {1}),
                          View::dense(&token, DType::int64, {1})) ||
        token != card.token) {
      readable = 0;
    }
    pids[card.process] = card.pid;
  }
  MPI_Allreduce(MPI_IN_PLACE, &readable, 1, MPI_INT, MPI_MIN, node);
  return readable == 1 ? pids : std::vector<int>();
}

MPI_Comm node_within(MPI_Comm group) {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(group, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  return node;
}

std::string encoded(const Error& error) {
  return static_cast<char>(error.code()) + std::to_string(error.path().size()) + ':' +
         error.path() + error.what();
}

Error decoded(const std::string& bytes) {
  const std::size_t start = bytes.find(':', 1) + 1;
  const std::size_t length = std::stoul(bytes.substr(1, start - 2));
  return {static_cast<Code>(bytes[0]), bytes.substr(start, length), bytes.substr(start + length)};
}

}  // namespace

struct World::Mpi {
  MPI_Comm group = MPI_COMM_NULL;
  MpiLock own_lock;  // for a world without MPI, of which each thread may have one
  bool one_node = false;
  bool has_peers = false;  // in the whole run
  std::vector<MPI_Request> requests;
  std::vector<int> peers;
  const std::string* activity = nullptr;
  std::span<const std::pair<Index, Index>> waits;

  // Tells `world` its place in the group, and which members share its `node`.
  void survey(World& world, MPI_Comm node) {
    MPI_Comm_rank(group, &world.process_);
    MPI_Comm_size(group, &world.size_);
    MPI_Comm_size(node, &world.on_node_);
    world.pids_ = readable_peers(node, world.process_, world.size_);
    one_node = world.on_node_ == world.size_;
  }

  MpiLock& guard() { return group == MPI_COMM_NULL ? own_lock : MpiLock::of_process(); }
  std::unique_lock<std::mutex> lock() { return guard().take(); }
  std::unique_lock<std::mutex> lock_for_watchdog() { return guard().borrow(); }
  template <typename Post>
  void post(int peer, Index bytes, Post post_piece) {
    const auto held = lock();
    const Index piece = one_node && bytes <= 4 * eager_piece ? eager_piece : longest_piece;
    for (Index at = 0; at < bytes; at += piece) {
      peers.push_back(peer);
      post_piece(at, static_cast<int>(std::min(piece, bytes - at)), &requests.emplace_back());
    }
  }
};

World::World()
    : mpi_(std::make_unique<Mpi>()), fair_threads_(static_cast<int>(usable_cores().size())) {}

World& World::alone() {
  static thread_local World world;
  return world;
}

std::unique_ptr<World> World::launch() {
  require_connectable();
  auto world = std::make_unique<World>();
  // A lone process needs no MPI, whose start takes 300 ms and can collide with another's.
  if (!has_launcher()) return world;
  skip_absent_fabrics();
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  world->allows_second_thread_ = provided >= MPI_THREAD_SERIALIZED;
  world->mpi_->group = MPI_COMM_WORLD;
  MPI_Comm node = node_within(MPI_COMM_WORLD);
  world->mpi_->survey(*world, node);
  require_connected(world->size_);
  world->mpi_->has_peers = world->size_ > 1;

  MPI_Comm_rank(node, &world->index_on_node_);
  // Each core is shared evenly by the processes that may run on it.
  std::vector<int> users(CPU_SETSIZE);
  for (const int core : usable_cores()) users[core] = 1;
  MPI_Allreduce(MPI_IN_PLACE, users.data(), CPU_SETSIZE, MPI_INT, MPI_SUM, node);
  MPI_Comm_free(&node);
  double share = 1e-6;
  for (const int core : usable_cores()) share += 1.0 / users[core];
  world->fair_threads_ = std::max(1, static_cast<int>(share));
  return world;
}

std::unique_ptr<World> World::split(int team) const {
  auto part = std::make_unique<World>();
  MPI_Comm_split(mpi_->group, team, process_, &part->mpi_->group);
  MPI_Comm node = node_within(part->mpi_->group);
  part->mpi_->survey(*part, node);
  MPI_Comm_free(&node);
  part->mpi_->has_peers = mpi_->has_peers;
  part->first_in_run_ = process_ - part->process_;
  part->is_team_ = true;
  part->index_on_node_ = index_on_node_;
  part->fair_threads_ = fair_threads_;
  part->takes_device_memory_ = takes_device_memory_;
  part->allows_second_thread_ = allows_second_thread_;
  return part;
}

World::~World() {
  if (mpi_->group == MPI_COMM_WORLD) {
    MPI_Finalize();
  } else if (mpi_->group != MPI_COMM_NULL) {
    MPI_Comm_free(&mpi_->group);
  }
}

void World::allow_device_memory() {
  if (size_ == 1 || !environment("DISTOP_STAGE_MESSAGES").empty()) return;
#ifdef MPIX_CUDA_AWARE_SUPPORT
  if (MPIX_Query_cuda_support() != 1) {
    fail(Code::bad_value, "",
         "--device-messages needs a CUDA-aware MPI, and {} says that it is not. Without the flag, "
         "messages go through pinned host memory.",
         library_version());
  }
#endif
  takes_device_memory_ = true;
}

std::string World::library_version() {
  std::string text(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  return text.substr(0, text.find_first_of(std::string(",\n\0", 3)));
}

void World::send(int to, const void* data, Index bytes) {
  mpi_->post(to, bytes, [&](Index at, int count, MPI_Request* request) {
    MPI_Isend(static_cast<const char*>(data) + at, count, MPI_BYTE, to, data_tag, mpi_->group,
              request);
  });
}

void World::receive(int from, void* data, Index bytes) {
  mpi_->post(from, bytes, [&](Index at, int count, MPI_Request* request) {
    MPI_Irecv(static_cast<char*>(data) + at, count, MPI_BYTE, from, data_tag, mpi_->group, request);
  });
}

void World::read(int from, const View& theirs, const View& ours) {
  if (!read_peer_memory(pids_[from], theirs, ours)) {
    fail(Code::runtime, "",
         "cannot read a block of process {}. DISTOP_STAGE_MESSAGES=1 leaves that to MPI.",
         first_in_run_ + from);
  }
  ++blocks_read_;
}

void World::wait(bool patient) {
  constexpr Index polls_before_yielding = 200;
  constexpr Index polls_before_sleeping = 5000;
  std::vector<MPI_Request>& requests = mpi_->requests;
  for (Index polls = 0; !requests.empty(); ++polls) {
    if (patient && polls > polls_before_sleeping) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    } else if (polls > polls_before_yielding) {
      std::this_thread::yield();
    }
    const auto held = mpi_->lock();
    int done = 0;
    MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
    if (done != 0) {
      requests.clear();
      mpi_->peers.clear();
    }
  }
}

void World::broadcast(std::string& bytes) {
  if (size_ == 1) return;
  bytes = scatter(std::vector<std::string_view>(is_root() ? size_ : 0, bytes));
}

std::string World::scatter(const std::vector<std::string_view>& bytes) {
  if (!is_root()) {
    Index length = 0;
    receive(0, &length, sizeof length);
    wait(/*patient=*/true);
    std::string own(length, '\0');
    receive(0, own.data(), length);
    wait();
    return own;
  }
  std::vector<Index> lengths(size_);
  for (int peer = 1; peer < size_; ++peer) {
    lengths[peer] = std::ssize(bytes[peer]);
    send(peer, &lengths[peer], sizeof(Index));
    send(peer, bytes[peer].data(), lengths[peer]);
  }
  wait();
  return std::string(bytes[0]);
}

std::vector<std::string> World::gather(const std::string& bytes) {
  if (size_ == 1) return {bytes};
  std::vector<Index> lengths(is_root() ? size_ : 1, std::ssize(bytes));
  if (!is_root()) {
    send(0, lengths.data(), sizeof(Index));
    send(0, bytes.data(), lengths[0]);
    wait();
    return {};
  }
  for (int peer = 1; peer < size_; ++peer) receive(peer, &lengths[peer], sizeof(Index));
  wait();
  std::vector<std::string> all(size_);
  all[0] = bytes;
  for (int peer = 1; peer < size_; ++peer) {
    all[peer].resize(lengths[peer]);
    receive(peer, all[peer].data(), lengths[peer]);
  }
  wait();
  return all;
}

void World::together(const std::function<void()>& action) {
  std::string failure;
  try {
    action();
  } catch (...) {
    const Error error = current_error();
    const std::string where =
        is_root() ? "" : fmt::format("process {}: ", first_in_run_ + process_);
    failure = encoded({error.code(), error.path(), where + error.what()});
  }
  for (const std::string& other : gather(failure)) {
    if (failure.empty()) failure = other;
  }
  broadcast(failure);
  if (!failure.empty()) throw decoded(failure);
}

void World::note_activity(const std::string* activity,
                          std::span<const std::pair<Index, Index>> waits) {
  const auto held = mpi_->lock();
  mpi_->activity = activity;
  mpi_->waits = waits;
}

std::string World::activity() {
  constexpr std::size_t most_listed = 4;
  const bool in_stage = mpi_->activity != nullptr;
  Words waiting;
  for (std::size_t i = 0; i < mpi_->requests.size() && waiting.size() < most_listed; ++i) {
    int done = 0;
    MPI_Request_get_status(mpi_->requests[i], &done, MPI_STATUS_IGNORE);
    if (done != 0) continue;
    const auto pair = std::ranges::find(mpi_->waits, mpi_->peers[i],
                                        [&](const auto& wait) { return owner(wait.second); });
    const std::string text =
        pair == mpi_->waits.end()
            ? fmt::format("waits for process {}", first_in_run_ + mpi_->peers[i])
            : fmt::format("rank {} waits for rank {}", pair->first, pair->second);
    if (std::ranges::find(waiting, text) == waiting.end()) waiting.push_back(text);
  }
  return fmt::format("process {} is in {} and {}", first_in_run_ + process_,
                     in_stage ? "stage \"" + *mpi_->activity + "\"" : "the checks",
                     waiting.empty() ? "waits for no one" : join(waiting));
}

std::vector<std::string> World::ask_activities() {
  if (!allows_second_thread_) return {"this MPI allows no second thread to ask who is waiting"};
  const auto held = mpi_->lock_for_watchdog();
  std::vector<std::string> answers(size_);
  answers[0] = activity();
  for (int peer = 1; peer < size_; ++peer) {
    answers[peer] = fmt::format("process {} does not answer", first_in_run_ + peer);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(nullptr, 0, MPI_BYTE, peer, question_tag, mpi_->group, &request);
    MPI_Request_free(&request);
  }
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  for (int missing = size_ - 1; missing > 0 && std::chrono::steady_clock::now() < deadline;) {
    int arrived = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, answer_tag, mpi_->group, &arrived, &status);
    std::this_thread::yield();
    if (arrived == 0) continue;
    int length = 0;
    MPI_Get_count(&status, MPI_BYTE, &length);
    std::string& answer = answers[status.MPI_SOURCE];
    answer.resize(length);
    MPI_Recv(answer.data(), length, MPI_BYTE, status.MPI_SOURCE, answer_tag, mpi_->group,
             MPI_STATUS_IGNORE);
    --missing;
  }
  return answers;
}

void World::answer_if_asked() {
  if (!allows_second_thread_) return;
  const auto held = mpi_->lock_for_watchdog();
  int asked = 0;
  // The first probe may only drive the message in.
  for (int i = 0; i < 2; ++i) MPI_Iprobe(0, question_tag, mpi_->group, &asked, MPI_STATUS_IGNORE);
  if (asked == 0) return;
  MPI_Recv(nullptr, 0, MPI_BYTE, 0, question_tag, mpi_->group, MPI_STATUS_IGNORE);
  const std::string answer = activity();
  MPI_Send(answer.data(), static_cast<int>(answer.size()), MPI_BYTE, 0, answer_tag, mpi_->group);
}

void World::abort(int status) {
  std::fflush(nullptr);
  if (mpi_->has_peers) {
    // The launcher must pass our output on before it hears of the end.
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    const auto held = mpi_->lock_for_watchdog();
    if (allows_second_thread_) MPI_Abort(MPI_COMM_WORLD, status);
  }
  _exit(status);  // the launcher then ends the others
}

}  // namespace distop
