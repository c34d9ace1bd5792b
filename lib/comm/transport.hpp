#pragma once

#include <memory>
#include <vector>

#include "comm/world.hpp"
#include "kernels/backend.hpp"

namespace distop {

// All that one process sends another, or gets from it, in one move.
struct Message {
  int peer = 0;
  View block;                   // part of a rank's block, or of the mailbox
  std::optional<Index> offset;  // in the mailbox, if it is packed there
};

// The messages of one move. The mailbox lies in the backend's memory, and what is sent comes first.
struct Messages {
  std::vector<Message> sends;
  std::vector<Message> receives;
  std::byte* mailbox = nullptr;
  Index sent_bytes = 0;
  Index mailbox_bytes = 0;
};

// How bytes travel between processes. A failure on the way goes into `failure`, and stops no
// message.
class Transport {
 public:
  virtual ~Transport() = default;

  // Whether `block` can be a whole message where it lies. If not, it is packed into the mailbox.
  virtual bool takes_unpacked(int peer, const View& block) const = 0;
  // Before any message, with the size of the largest mailbox.
  virtual void reserve(Index /*mailbox_bytes*/) {}

  // Sends what the backend has been asked to write so far.
  virtual void start(const Messages& messages, DeferredFailure& failure) = 0;
  // Afterwards the backend may read what was received, and overwrite what was sent.
  virtual void wait(const Messages& messages, DeferredFailure& failure) = 0;
};

// MPI reads and writes the backend's memory: the host's, or a GPU's if MPI is CUDA-aware.
class DirectTransport final : public Transport {
 public:
  DirectTransport(World& world, Backend& backend) : world_(&world), backend_(&backend) {}

  bool takes_unpacked(int peer, const View& block) const override;
  void start(const Messages& messages, DeferredFailure& failure) override;
  void wait(const Messages& messages, DeferredFailure& failure) override;

 private:
  World* world_;
  Backend* backend_;
};

// All is packed on the GPU, and MPI sees only the mailbox's twin in pinned host memory.
class StagedTransport final : public Transport {
 public:
  StagedTransport(World& world, Backend& backend) : world_(&world), backend_(&backend) {}

  bool takes_unpacked(int peer, const View& block) const override;
  void reserve(Index mailbox_bytes) override;
  void start(const Messages& messages, DeferredFailure& failure) override;
  void wait(const Messages& messages, DeferredFailure& failure) override;

 private:
  World* world_;
  Backend* backend_;
  Buffer pinned_;
};

// For host memory. A large message within a node is *lent*: MPI carries only where the block lies,
// and the receiver reads it from there and sends a receipt. Other messages go through MPI.
class LendingTransport final : public Transport {
 public:
  explicit LendingTransport(World& world) : world_(&world) {}

  bool takes_unpacked(int peer, const View& block) const override;
  void start(const Messages& messages, DeferredFailure& failure) override;
  void wait(const Messages& messages, DeferredFailure& failure) override;

 private:
  bool is_lent(int peer, const View& block) const;

  World* world_;
  std::vector<View> borrowed_;  // by message: where it lies in its sender
  std::vector<char> receipts_;
};

// The quickest that the backend and the world allow.
std::unique_ptr<Transport> make_transport(World& world, Backend& backend);

}  // namespace distop
