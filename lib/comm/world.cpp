#include "comm/world.hpp"

#include <mpi.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif
#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>

#include "comm/crash.hpp"
#include "comm/launcher.hpp"
#include "comm/peer_memory.hpp"
#include "comm/world_mpi.hpp"
#include "core/environment.hpp"
#include "core/text.hpp"

namespace distop {
namespace {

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

// With more processes than cores, or if told to, Open MPI yields in every poll. Its blocking calls
// need that, but it would undo the Waiter. Once MPI has started, no setting reaches this switch.
void let_mpi_yield(bool is_allowed) {
  using Switch = bool (*)(bool);
  static const auto set =
      reinterpret_cast<Switch>(dlsym(RTLD_DEFAULT, "opal_progress_set_yield_when_idle"));
  if (set == nullptr) return;
  static const bool at_start = set(false);
  set(is_allowed && at_start);
}

}  // namespace

void World::Mpi::survey(World& world, MPI_Comm node) {
  MPI_Comm_rank(group, &world.process_);
  MPI_Comm_size(group, &world.size_);
  MPI_Comm_size(node, &world.on_node_);
  world.pids_ = readable_peers(node, world.process_, world.size_);
  one_node = world.on_node_ == world.size_;
}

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
  const std::string piece = environment("DISTOP_LONGEST_MESSAGE");
  if (const Index bytes = std::strtoll(piece.c_str(), nullptr, 10); bytes > 0)
    world->mpi_->longest_piece = std::min(bytes, world->mpi_->longest_piece);

  MPI_Comm_rank(node, &world->index_on_node_);
  // Each core is shared evenly by the processes that may run on it.
  std::vector<int> users(CPU_SETSIZE);
  for (const int core : usable_cores()) users[core] = 1;
  MPI_Allreduce(MPI_IN_PLACE, users.data(), CPU_SETSIZE, MPI_INT, MPI_SUM, node);
  MPI_Comm_free(&node);
  double share = 1e-6;
  for (const int core : usable_cores()) share += 1.0 / users[core];
  world->fair_threads_ = std::max(1, static_cast<int>(share));
  world->mpi_->waiter = Waiter(/*shares_core=*/share < 1);
  let_mpi_yield(false);
  return world;
}

std::unique_ptr<World> World::split(int team) const {
  auto part = std::make_unique<World>();
  let_mpi_yield(true);
  MPI_Comm_split(mpi_->group, team, process_, &part->mpi_->group);
  MPI_Comm node = node_within(part->mpi_->group);
  part->mpi_->survey(*part, node);
  MPI_Comm_free(&node);
  let_mpi_yield(false);
  part->mpi_->longest_piece = mpi_->longest_piece;
  part->mpi_->waiter = mpi_->waiter;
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
    let_mpi_yield(true);
    MPI_Finalize();
  } else if (mpi_->group != MPI_COMM_NULL) {
    MPI_Comm_free(&mpi_->group);
  }
}

std::string World::name() const { return fmt::format("process {}", first_in_run_ + process_); }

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
  std::vector<MPI_Request>& requests = mpi_->requests;
  if (requests.empty()) return;
  ++waits_;
  requests_ += std::ssize(requests);
  mpi_->waiter.until(patient, [&] {
    const auto held = mpi_->lock();
    int done = 0;
    // One poll drives a message in, a second moves its collective on, and a third sees that.
    for (int poll = 0; poll < 3 && done == 0; ++poll)
      MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
    if (done == 0) return false;
    requests.clear();
    mpi_->peers.clear();
    return true;
  });
}

void World::abort(int status) {
  std::fflush(nullptr);
  allow_exit();
  if (mpi_->has_peers) {
    // The launcher must pass our output on before it hears of the end.
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    const auto held = mpi_->lock_for_watchdog();
    if (allows_second_thread_) MPI_Abort(MPI_COMM_WORLD, status);
  }
  _exit(status);  // the launcher then ends the others
}

}  // namespace distop
