#pragma once

#include <optional>
#include <vector>

#include "runtime/fault.hpp"
#include "runtime/storage.hpp"

namespace distop {

// One process's part of a move, worked out once so that running it allocates and searches nothing.
// One process sends another at most one message, and a receipt if it has borrowed from it.
struct BoundMove {
  struct Copy {
    View from;
    View to;
    Index offset = 0;  // in the mailbox, of the view that has no data yet
  };
  struct Message {
    int peer;
    View block;    // part of a rank's block, or of the mailbox
    Index offset;  // in the mailbox, or -1
    // Whether MPI carries only `block`, the view, and the receiver reads the elements where they
    // lie.
    bool lent;
  };

  std::vector<std::pair<View, double>> fills;
  std::vector<Copy> packs;
  std::vector<Message> sends;
  std::vector<Message> receives;
  std::vector<Copy> early;  // between our own ranks, while the messages travel
  std::vector<Copy> late;   // in an order that only the layouts decide
  bool adds = false;
  bool lends = false;  // whether any message is lent
  std::optional<View> spoiled;

  Index sent_bytes = 0;
  Index mailbox_bytes = 0;                        // what is sent comes first
  Traffic arrivals;                               // at our ranks, from other ranks
  std::vector<std::pair<Index, Index>> partners;  // a rank of ours and one of each peer's
};

// Which blocks can travel from where they lie. Only the host's memory can be lent.
enum class Direct { none, dense, dense_or_lent };

BoundMove bind_move(const Plan& plan, const Stage& stage, const Storage& storage,
                    const World& world, const std::optional<Fault>& fault, Direct direct);

// Points the copies that pack and unpack at the mailbox, and the messages at `for_mpi`: the same,
// or its twin on the host.
void attach_mailbox(BoundMove& move, std::byte* mailbox, std::byte* for_mpi);

}  // namespace distop
