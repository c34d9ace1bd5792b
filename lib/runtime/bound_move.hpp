#pragma once

#include <optional>
#include <vector>

#include "comm/transport.hpp"
#include "runtime/fault.hpp"
#include "runtime/storage.hpp"

namespace distop {

// One process's part of a move, worked out once so that running it allocates and searches nothing.
// One process sends another at most one message.
struct BoundMove {
  struct Copy {
    View from;
    View to;
    Index offset = 0;  // in the mailbox, of the view that has no data yet
  };

  // In the order in which they happen.
  std::vector<std::pair<View, double>> fills;
  std::vector<Copy> packs;
  Messages messages;
  std::vector<Copy> early;  // between our own ranks, while the messages travel
  std::vector<Copy> late;   // in an order that only the layouts decide
  bool adds = false;        // whether the late ones do
  std::optional<View> spoiled;

  Traffic arrivals;                               // at our ranks, from other ranks
  std::vector<std::pair<Index, Index>> partners;  // a rank of ours and one of each peer's
};

BoundMove bind_move(const Plan& plan, const Stage& stage, const Storage& storage,
                    const World& world, const Transport& transport,
                    const std::optional<Fault>& fault);

// Points the messages that are packed, and the copies that pack and unpack them, at the mailbox.
void attach_mailbox(BoundMove& move, std::byte* mailbox);

}  // namespace distop
