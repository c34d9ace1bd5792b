#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/dims.hpp"
#include "core/error.hpp"
#include "kernels/view.hpp"

namespace distop {

// The processes of this run. Everything is built on nonblocking calls, so at any moment it is
// known whom a process is waiting for.
class World {
 public:
  // One process, with no MPI.
  World();
  // Such a world, for work that no other process takes part in.
  static World& alone();
  // Under a launcher, starts MPI, and ends it on destruction.
  static std::unique_ptr<World> launch();
  // The neighbouring processes that name the same team, as a world of their own. Every process
  // calls it.
  std::unique_ptr<World> split(int team) const;
  ~World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  int process() const { return process_; }
  int size() const { return size_; }
  bool is_root() const { return process_ == 0; }
  bool is_team() const { return is_team_; }
  // "process 3", as the launcher numbers them.
  std::string name() const;
  int owner(Index rank) const { return static_cast<int>(rank % size_); }
  bool owns(Index rank) const { return owner(rank) == process_; }

  int processes_on_node() const { return on_node_; }
  int index_on_node() const { return index_on_node_; }
  // This process's share of the cores that it may run on.
  int fair_threads() const { return fair_threads_; }
  // Lets messages lie in CUDA device memory. It fails if MPI says that it cannot take those; that
  // it can is the user's word, since Open MPI 4 says only how it was built.
  void allow_device_memory();
  bool takes_device_memory() const { return takes_device_memory_; }
  // Whether MPI lets the watchdog's thread call it. If not, a timeout cannot tell who waits for
  // whom.
  bool allows_second_thread() const { return allows_second_thread_; }
  static std::string library_version();

  // Messages between two processes arrive in order. The memory must stay until wait() returns.
  void send(int to, const void* data, Index bytes);
  void receive(int from, void* data, Index bytes);
  // A patient wait gives up the core, for when the others may be busy for long.
  void wait(bool patient = false);
  Index waits() const { return waits_; }
  Index requests() const { return requests_; }

  // Within a node, processes may be able to read each other's blocks where they lie. Both ends of a
  // pair get the same answer.
  bool can_read(int peer) const { return !pids_.empty() && pids_[peer] != 0; }
  void read(int from, const View& theirs, const View& ours);
  Index blocks_read() const { return blocks_read_; }

  // Every process calls each of these.
  void broadcast(std::string& bytes, int from = 0);
  template <typename T>
  T broadcast_value(T roots);
  std::vector<std::string> gather(const std::string& bytes);        // empty except on the root
  std::string scatter(const std::vector<std::string_view>& bytes);  // the root gives one for each
  // Each gives a short text for each, and gets those for itself, joined in order.
  std::string exchange(const std::vector<std::string>& bytes);
  int least(int own);
  // Runs `action` on the root alone. All get what it returns, or throw what it throws.
  std::string from_root(const std::function<std::string()>& action);
  // Runs `action`, which must not communicate. If it throws on any process, all throw that error.
  void together(const std::function<void()>& action);
  void barrier() { least(0); }

  // For the watchdog's thread, on a channel of its own.
  void note_activity(const std::string* activity,
                     std::span<const std::pair<Index, Index>> waits = {});
  std::vector<std::string> ask_activities();  // the root
  void answer_if_asked();                     // the others
  // Tells the root why this process cannot go on. Returns whether MPI allows that.
  bool send_last_words(const std::string& words);
  std::optional<std::string> take_last_words();  // the root
  [[noreturn]] void abort(int status);

 private:
  struct Mpi;
  std::string activity();

  std::unique_ptr<Mpi> mpi_;
  int process_ = 0;
  int size_ = 1;
  int first_in_run_ = 0;  // messages number the processes as the launcher does
  bool is_team_ = false;
  int on_node_ = 1;
  int index_on_node_ = 0;
  int fair_threads_ = 1;
  bool takes_device_memory_ = false;
  bool allows_second_thread_ = true;
  std::vector<int> pids_;
  Index blocks_read_ = 0;
  Index waits_ = 0;
  Index requests_ = 0;
};

// Plain values to and from the bytes of a message.
template <typename T>
std::string to_bytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <typename T>
std::vector<T> from_bytes(std::string_view bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(values.data()), bytes.size());
  return values;
}

template <typename T>
T World::broadcast_value(T roots) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::string bytes(reinterpret_cast<const char*>(&roots), sizeof(T));
  broadcast(bytes);
  bytes.copy(reinterpret_cast<char*>(&roots), sizeof(T));
  return roots;
}

}  // namespace distop
