#include "comm/transport.hpp"

namespace distop {
namespace {

// MPI knows nothing of a GPU's stream: what it reads must be written, and what it writes be read.
void finish_queued_work(Backend& backend, const Messages& messages) {
  if (!messages.sends.empty() || !messages.receives.empty()) backend.synchronize();
}

}  // namespace

bool DirectTransport::takes_unpacked(int /*peer*/, const View& block) const {
  return block.is_dense();
}

void DirectTransport::start(const Messages& messages, DeferredFailure& failure) {
  failure.attempt([&] { finish_queued_work(*backend_, messages); });
  for (const Message& message : messages.receives)
    world_->receive(message.peer, message.block.data, message.block.bytes());
  for (const Message& message : messages.sends)
    world_->send(message.peer, message.block.data, message.block.bytes());
}

void DirectTransport::wait(const Messages& /*messages*/, DeferredFailure& /*failure*/) {
  world_->wait();
}

bool StagedTransport::takes_unpacked(int /*peer*/, const View& /*block*/) const { return false; }

void StagedTransport::reserve(Index mailbox_bytes) {
  pinned_ = backend_->staging().take(mailbox_bytes);
}

void StagedTransport::start(const Messages& messages, DeferredFailure& failure) {
  failure.attempt([&] {
    if (messages.sent_bytes > 0)
      backend_->download(pinned_.get(), messages.mailbox, messages.sent_bytes);
    finish_queued_work(*backend_, messages);
  });
  for (const Message& message : messages.receives)
    world_->receive(message.peer, pinned_.get() + message.offset.value(), message.block.bytes());
  for (const Message& message : messages.sends)
    world_->send(message.peer, pinned_.get() + message.offset.value(), message.block.bytes());
}

void StagedTransport::wait(const Messages& messages, DeferredFailure& failure) {
  world_->wait();
  const Index first = messages.sent_bytes;
  const Index bytes = messages.mailbox_bytes - first;
  if (bytes == 0) return;
  failure.attempt(
      [&] { backend_->upload(messages.mailbox + first, pinned_.get() + first, bytes); });
}

// Smaller messages need no handshake in MPI. Both ends see the same size, so they agree.
bool LendingTransport::is_lent(int peer, const View& block) const {
  constexpr Index least_bytes = 1 << 14;
  return world_->can_read(peer) && block.bytes() >= least_bytes;
}

bool LendingTransport::takes_unpacked(int peer, const View& block) const {
  constexpr Index least_row_bytes = 1 << 12;  // shorter rows are quicker to pack than to list
  if (block.is_dense()) return true;
  View rows = block;
  coalesce(&rows, 1);
  return is_lent(peer, block) && rows.strides.back() == 1 &&
         rows.shape.back() * size_of(rows.dtype) >= least_row_bytes;
}

void LendingTransport::start(const Messages& messages, DeferredFailure& /*failure*/) {
  borrowed_.resize(std::max(borrowed_.size(), messages.receives.size()));
  receipts_.resize(std::max(receipts_.size(), messages.sends.size()));
  for (std::size_t i = 0; i < messages.receives.size(); ++i) {
    const Message& message = messages.receives[i];
    if (is_lent(message.peer, message.block)) {
      world_->receive(message.peer, &borrowed_[i], sizeof(View));
    } else {
      world_->receive(message.peer, message.block.data, message.block.bytes());
    }
  }
  for (const Message& message : messages.sends) {
    if (is_lent(message.peer, message.block)) {
      world_->send(message.peer, &message.block, sizeof(View));
    } else {
      world_->send(message.peer, message.block.data, message.block.bytes());
    }
  }
}

// A lender must leave its block alone until it has a receipt.
void LendingTransport::wait(const Messages& messages, DeferredFailure& failure) {
  static constexpr char receipt = 0;
  world_->wait();
  for (std::size_t i = 0; i < messages.receives.size(); ++i) {
    const Message& message = messages.receives[i];
    if (!is_lent(message.peer, message.block)) continue;
    failure.attempt([&] { world_->read(message.peer, borrowed_[i], message.block); });
    world_->send(message.peer, &receipt, 1);
  }
  for (std::size_t i = 0; i < messages.sends.size(); ++i) {
    const Message& message = messages.sends[i];
    if (is_lent(message.peer, message.block)) world_->receive(message.peer, &receipts_[i], 1);
  }
  world_->wait();
}

std::unique_ptr<Transport> make_transport(World& world, Backend& backend) {
  if (backend.on_host()) return std::make_unique<LendingTransport>(world);
  if (world.takes_device_memory()) return std::make_unique<DirectTransport>(world, backend);
  return std::make_unique<StagedTransport>(world, backend);
}

}  // namespace distop
