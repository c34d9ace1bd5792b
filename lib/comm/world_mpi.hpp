#pragma once

#include <mpi.h>

#include "comm/mpi_lock.hpp"
#include "comm/waiter.hpp"
#include "comm/world.hpp"

// The inside of a World, for the files that implement it.
namespace distop {

enum Tag { data_tag, question_tag, answer_tag, mail_tag, last_words_tag };

struct World::Mpi {
  static constexpr int everyone = -1;  // the peer of a collective
  // Within a node, Open MPI sends up to 4 KiB at once, and more only after a handshake. A few
  // pieces below that size are quicker than one above it.
  static constexpr Index eager_piece = 3968;

  MPI_Comm group = MPI_COMM_NULL;
  MpiLock own_lock;  // for a world without MPI, of which each thread may have one
  bool one_node = false;
  bool has_peers = false;                // in the whole run
  Index longest_piece = Index{1} << 30;  // MPI counts in int
  Waiter waiter;
  std::vector<MPI_Request> requests;
  std::vector<int> peers;
  const std::string* activity = nullptr;
  std::span<const std::pair<Index, Index>> waits;

  // Tells `world` its place in the group, and which members share its `node`.
  void survey(World& world, MPI_Comm node);

  MpiLock& guard() { return group == MPI_COMM_NULL ? own_lock : MpiLock::of_process(); }
  std::unique_lock<std::mutex> lock() { return guard().take(); }
  std::unique_lock<std::mutex> lock_for_watchdog() { return guard().borrow(); }

  template <typename Post>
  void post(int peer, Index bytes, Post post_piece) {
    const auto held = lock();
    const bool is_eager = one_node && bytes <= 4 * eager_piece;
    const Index piece = is_eager ? std::min(eager_piece, longest_piece) : longest_piece;
    for (Index at = 0; at < bytes; at += piece) {
      peers.push_back(peer);
      post_piece(at, static_cast<int>(std::min(piece, bytes - at)), &requests.emplace_back());
    }
  }
  template <typename Post>
  void post_collective(Post start) {
    const auto held = lock();
    peers.push_back(everyone);
    start(&requests.emplace_back());
  }
};

}  // namespace distop
