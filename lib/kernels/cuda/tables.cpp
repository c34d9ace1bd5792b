#include "kernels/cuda/tables.hpp"

#include <algorithm>

namespace distop::cuda {

const std::byte* Tables::on_device(Backend& backend, std::span<const std::byte> bytes) {
  constexpr Index most_bytes = 16 << 20;
  constexpr std::size_t most_tables = 4096;
  std::string key(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (const auto found = known_.find(key); found != known_.end()) return found->second.device.get();
  const Index size = std::ssize(bytes);
  if (bytes_ + size > most_bytes || known_.size() == most_tables) {
    backend.synchronize();
    known_.clear();
    bytes_ = 0;
  }
  Copies copies{.pinned = backend.staging().take(size), .device = backend.memory().take(size)};
  std::ranges::copy(bytes, copies.pinned.get());
  backend.upload(copies.device.get(), copies.pinned.get(), size);
  bytes_ += size;
  return known_.emplace(std::move(key), std::move(copies)).first->second.device.get();
}

}  // namespace distop::cuda
